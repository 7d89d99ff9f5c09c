#include "taichi_lite/codegen/aot/exporter.h"
#include "taichi_lite/analysis/overwritten_arrays.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "taichi_lite/codegen/aot/directory.h"
#include "taichi_lite/codegen/aot/field_contents.h"
#include "taichi_lite/codegen/aot/header.h"
#include "taichi_lite/codegen/aot/saved_trees.h"
#include "taichi_lite/codegen/aot/system_linker.h"
#include "taichi_lite/codegen/nvptx/gpu.h"
#include "taichi_lite/codegen/x64/cpu_compiler.h"
#include "taichi_lite/codegen/x64/instruction_set.h"
#include "taichi_lite/passes/pipeline.h"
#include "taichi_lite/runtime/cpu/stack.h"
#include "taichi_lite/runtime/module/files.h"
#include "taichi_lite/runtime/module/manifest.h"
#include "taichi_lite/runtime/quant/packed_view.h"

namespace taichi_lite::aot {
namespace {

constexpr std::array cpu_targets = {"x86-64", "x86-64-v3", "x86-64-v4"};
constexpr std::array gpu_generations = {75, 80, 90};
constexpr Variant general_variant = {.strided = true, .wide = true, .aliased = true};

// Numbers allocations by identity, without keeping their memory alive.
struct Memories {
  int number_of(const std::shared_ptr<Allocation>& allocation) {
    if (!allocation) throw Error(ErrorKind::argument, "a field has no memory");
    const auto [entry, is_new] = numbers.try_emplace(allocation, static_cast<int>(sizes.size()));
    if (is_new) sizes.push_back(allocation->bytes());
    return entry->second;
  }

  std::map<std::weak_ptr<Allocation>, int, std::owner_less<>> numbers;
  std::vector<std::int64_t> sizes;
};

struct CompiledKernel {
  KernelRecord record;
  std::vector<std::string> outputs;  // an object file or PTX for each of `record.code`
};

struct CompiledGraph {
  GraphRecord record;  // without its kernels
  std::vector<CompiledKernel> kernels;
};

bool is_in_tree(const ir::Kernel& traced, int parameter) {
  return std::ranges::any_of(traced.trees, [&](const ir::Tree& tree) {
    return parameter >= tree.parameter &&
           parameter <= tree.parameter + std::ssize(tree.layout->columns());
  });
}

// By parameter.
std::map<int, FieldContents::Memory> number_memories(const KernelSource& source,
                                                     Memories& memories) {
  std::map<int, FieldContents::Memory> numbered;
  const Signature& signature = source.traced.signature;
  for (int index = 0; index < std::ssize(signature.parameters); ++index) {
    const Parameter& parameter = source.traced.parameter(index);
    if (parameter.kind != Parameter::Kind::memory || is_in_tree(source.traced, index)) continue;
    const auto given =
        std::ranges::find_if(source.memory, [&](const auto& each) { return each.first == index; });
    if (given == source.memory.end() || !given->second ||
        given->second->bytes() < parameter.bytes || !source.device) {
      throw Error(ErrorKind::argument, concatenate("parameter ", index, " of the kernel ",
                                                   signature.name, " needs an allocation of ",
                                                   parameter.bytes, " bytes, and its device"));
    }
    numbered[index] = {given->second, memories.number_of(given->second)};
  }
  return numbered;
}

// Both traces are called through one signature.
Signature shared_signature(const KernelSource& source) {
  Signature shared = source.traced.signature;
  if (!source.wide) return shared;
  const Signature& wide = source.wide->signature;
  const auto same_type = [](const auto& left, const auto& right) {
    return left.dtype == right.dtype && left.shape == right.shape;
  };
  const auto same_parameter = [&](const Parameter& left, const Parameter& right) {
    return same_type(left, right) && left.kind == right.kind && left.rank == right.rank &&
           left.bytes == right.bytes;
  };
  if (!std::ranges::equal(shared.parameters, wide.parameters, same_parameter) ||
      !std::ranges::equal(shared.results, wide.results, same_type)) {
    throw Error(ErrorKind::argument, concatenate("the two traces of the kernel ", shared.name,
                                                 " have different parameters or results"));
  }
  for (std::size_t index = 0; index < wide.parameters.size(); ++index) {
    shared.parameters[index].written |= wide.parameters[index].written;
  }
  return shared;
}

// Only what holds for both traces.
void note_overwritten_arrays(Signature& shared, const KernelSource& source) {
  ir::Kernel narrow = source.traced;
  ir::Kernel wide = source.wide ? *source.wide : source.traced;
  cpu::run_on_large_stack([&] {
    analysis::mark_overwritten_arrays(narrow);
    analysis::mark_overwritten_arrays(wide);
  });
  for (int number = 0; Parameter& parameter : shared.parameters) {
    const std::vector<BoxExtent>& box = narrow.parameter(number).overwritten;
    if (box == wide.parameter(number++).overwritten) parameter.overwritten = box;
  }
}

void check_text(const std::string& name) {
  if (name.empty() || name.find('\0') != std::string::npos || !is_storable(name)) {
    throw Error(ErrorKind::argument,
                "a name in a module must be UTF-8 text that is not empty and holds no NUL");
  }
}

void apply_names(const KernelSource& source, KernelRecord& record) {
  std::vector<Parameter*> passed;
  for (Parameter& parameter : record.signature.parameters) {
    if (parameter.kind != Parameter::Kind::memory) passed.push_back(&parameter);
  }
  const auto check = [&](const std::vector<std::string>& names, std::size_t count, const char* of) {
    if (!names.empty() && names.size() != count) {
      throw Error(ErrorKind::argument, concatenate("the kernel ", record.signature.name, " has ",
                                                   count, of, " but ", names.size(), " names"));
    }
    std::ranges::for_each(names, check_text);
  };
  check(source.parameter_names, passed.size(), " parameters");
  check(source.result_names, record.signature.results.size(), " results");
  for (std::size_t index = 0; index < source.parameter_names.size(); ++index) {
    passed[index]->name = source.parameter_names[index];
  }
  record.result_names = source.result_names;
}

FieldRecord describe_field(const std::string& name, const FieldView& field, Memories& memories,
                           SavedTrees& trees) {
  FieldRecord record{name, field.dtype, field.element, field.extents, field.origin};
  if (field.packed) {
    for (const auto& [words, packing] : field.packed->components) {
      record.words.push_back(describe_field("", words, memories, trees));
      record.packings.push_back(packing);
    }
  } else if (field.is_sparse()) {
    record.sparse = trees.add_field(field);
  } else {
    for (const auto& [memory, placement] : field.components) {
      record.components.push_back({memories.number_of(memory), placement});
    }
  }
  return record;
}

}  // namespace

struct Exporter::State {
  void check_name(const std::string& name) const {
    check_text(name);
    if (names.contains(name)) {
      const bool is_graph = std::ranges::any_of(
          graphs, [&](const CompiledGraph& graph) { return graph.record.outline.name == name; });
      throw Error(ErrorKind::argument,
                  concatenate("the module already has a ", is_graph ? "graph" : "kernel or field",
                              " named '", name, "'"));
    }
  }

  // Compiles all of them, and only then notes the fields that they use.
  std::vector<CompiledKernel> take(std::span<const KernelSource> sources) {
    Memories new_memories = memories;
    SavedTrees new_trees = trees;
    FieldContents new_contents = contents;
    std::vector<CompiledKernel> compiled;
    for (const KernelSource& source : sources) {
      const auto numbered = number_memories(source, new_memories);
      CompiledKernel kernel{{shared_signature(source), {}, source.metadata}};
      apply_names(source, kernel.record);
      if (arch == Arch::cuda && !options.check_bounds) {
        note_overwritten_arrays(kernel.record.signature, source);
      }
      for (const auto& [parameter, memory] : numbered) {
        kernel.record.memories.push_back(memory.number);
      }
      kernel.record.trees = new_trees.add_kernel(source.traced, source);
      if (source.wide) new_trees.add_kernel(*source.wide, source);
      cpu::run_on_large_stack([&] { compile(source, kernel_count + compiled.size(), kernel); });
      new_contents.add_kernel(source.traced, numbered, source.device);
      if (source.wide) new_contents.add_kernel(*source.wide, numbered, source.device);
      compiled.push_back(std::move(kernel));
    }
    memories = std::move(new_memories);
    trees = std::move(new_trees);
    contents = std::move(new_contents);
    kernel_count += compiled.size();
    return compiled;
  }

  void compile(const KernelSource& source, std::size_t number, CompiledKernel& kernel) {
    compile(source.traced, Coverage::fast, number, kernel);
    const std::vector<Parameter>& parameters = source.traced.signature.parameters;
    if (std::ranges::count(parameters, Parameter::Kind::array, &Parameter::kind) == 0) return;
    compile(source.traced, Coverage::general, number, kernel);
    if (source.wide) compile(*source.wide, Coverage::huge, number, kernel);
  }

  void compile(const ir::Kernel& traced, Coverage coverage, std::size_t number,
               CompiledKernel& kernel) {
    const Variant variant = coverage == Coverage::fast ? Variant{} : general_variant;
    const auto add = [&](std::size_t target, const Signature& lowered) -> CodeRecord& {
      return kernel.record.code.emplace_back(CodeRecord{.target = targets[target],
                                                        .coverage = coverage,
                                                        .messages = lowered.messages,
                                                        .scratch_slots = lowered.scratch_slots,
                                                        .uses_random = lowered.uses_random,
                                                        .trees = lowered.trees});
    };
    for (std::size_t target = 0; target < instruction_sets.size(); ++target) {
      // The number of threads is unknown until the module is loaded.
      const ir::Kernel lowered =
          passes::lower(traced, variant, options, instruction_sets[target].target(0));
      const std::string symbol =
          "kernel_" + std::to_string(number) + "_" + std::to_string(kernel.outputs.size());
      add(target, lowered.signature).symbol = symbol;
      kernel.outputs.push_back(
          instruction_sets[target].compile(lowered, variant, codegen::Output::object, symbol));
    }
    for (std::size_t target = 0; target < gpus.size(); ++target) {
      const ir::Kernel lowered = passes::lower(traced, variant, options, gpus[target].target());
      cuda::Program program = gpus[target].compile(lowered, variant);
      add(target, lowered.signature).tasks = std::move(program.tasks);
      kernel.outputs.push_back(std::move(program.ptx));
    }
  }

  Arch arch;
  CompileOptions options;
  std::vector<std::string> targets;
  std::vector<codegen::x64::InstructionSet> instruction_sets;
  std::vector<codegen::nvptx::Gpu> gpus;
  std::set<std::string> names;
  Memories memories;
  std::vector<CompiledKernel> kernels;
  std::vector<CompiledGraph> graphs;
  std::size_t kernel_count = 0;  // with those of the graphs
  std::vector<FieldRecord> fields;
  FieldContents contents;
  SavedTrees trees;
};

Exporter::Exporter(Arch arch, CompileOptions options)
    : state_(std::make_unique<State>(State{arch, std::move(options)})) {
  if (arch == Arch::x64) {
    codegen::x64::check_lanes(state_->options.lanes);
    for (const char* target : cpu_targets) {
      state_->targets.emplace_back(target);
      state_->instruction_sets.emplace_back(target);
    }
    return;
  }
  for (const int generation : gpu_generations) {
    state_->targets.push_back(concatenate("sm_", generation));
    state_->gpus.emplace_back(generation);
  }
}

Exporter::Exporter(Exporter&&) noexcept = default;
Exporter& Exporter::operator=(Exporter&&) noexcept = default;
Exporter::~Exporter() = default;

void Exporter::add_kernel(const std::string& name, const KernelSource& source) {
  state_->check_name(name);
  CompiledKernel kernel = std::move(state_->take({&source, 1}).front());
  kernel.record.signature.name = name;
  state_->kernels.push_back(std::move(kernel));
  state_->names.insert(name);
}

void Exporter::add_graph(const GraphOutline& outline, std::span<const KernelSource> kernels) {
  state_->check_name(outline.name);
  std::ranges::for_each(outline.arguments, check_text);
  std::vector<Signature> shared(kernels.size());
  std::ranges::transform(kernels, shared.begin(), shared_signature);
  std::vector<const Signature*> signatures(shared.size());
  std::ranges::transform(shared, signatures.begin(), [](const Signature& each) { return &each; });
  GraphRecord record{outline, {}, signature_of(outline, signatures)};
  state_->graphs.push_back({std::move(record), state_->take(kernels)});
  state_->names.insert(outline.name);
}

void Exporter::add_field(const std::string& name, const FieldView& field) {
  state_->check_name(name);
  Memories memories = state_->memories;
  SavedTrees trees = state_->trees;
  state_->fields.push_back(describe_field(name, field, memories, trees));
  state_->trees = std::move(trees);
  state_->memories = std::move(memories);
  state_->names.insert(name);
}

void Exporter::save(const std::filesystem::path& directory) const {
  Manifest manifest{state_->arch, state_->targets, {}, state_->memories.sizes, state_->fields};
  ModuleFiles files;
  // Named after their contents, the files of a new module never overwrite those of the last one.
  const auto add_file = [&](std::string contents, FileKind kind) {
    const std::string sum = checksum(contents);
    std::string name = name_of_file(sum, kind);
    manifest.files[name] = {std::ssize(contents), sum};
    files.listed[name] = std::move(contents);
    return name;
  };
  std::vector<std::string_view> objects;
  const auto list_objects = [&](const CompiledKernel& kernel) {
    objects.insert(objects.end(), kernel.outputs.begin(), kernel.outputs.end());
  };
  std::ranges::for_each(state_->kernels, list_objects);
  for (const CompiledGraph& graph : state_->graphs)
    std::ranges::for_each(graph.kernels, list_objects);
  std::string library;
  if (state_->arch == Arch::x64 && !objects.empty()) {
    library = add_file(link_shared_library(objects), library_file);
  }
  const auto records_of = [&](const std::vector<CompiledKernel>& kernels) {
    std::vector<KernelRecord> records;
    for (const CompiledKernel& kernel : kernels) {
      auto output = kernel.outputs.begin();
      for (CodeRecord& code : records.emplace_back(kernel.record).code) {
        code.file = state_->arch == Arch::x64 ? library : add_file(*output++, ptx_file);
      }
    }
    return records;
  };
  manifest.kernels = records_of(state_->kernels);
  for (const CompiledGraph& graph : state_->graphs) {
    manifest.graphs.emplace_back(graph.record).kernels = records_of(graph.kernels);
  }
  for (auto& [field, bytes] : state_->contents.read()) {
    manifest.contents.push_back({std::move(field), add_file(std::move(bytes), contents_file)});
  }
  manifest.trees = state_->trees.read(
      [&](std::string bytes) { return add_file(std::move(bytes), contents_file); });
  files.manifest = to_text(manifest);
  // A module that would not load must not replace one that does.
  parse_manifest(files.manifest, directory / manifest_file);
  files.header = generate_header(manifest, name_of_directory(directory));
  write_module(directory, files);
}

}  // namespace taichi_lite::aot
