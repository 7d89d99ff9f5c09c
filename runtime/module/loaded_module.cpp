#include "taichi_lite/runtime/module/loaded_module.h"

#include <algorithm>
#include <map>
#include <utility>

#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/cuda/cuda_device.h"
#include "taichi_lite/runtime/launch_graph.h"
#include "taichi_lite/runtime/module/files.h"
#include "taichi_lite/runtime/module/shared_library.h"
#include "taichi_lite/runtime/module/targets.h"
#include "taichi_lite/runtime/quant/packed_view.h"

namespace taichi_lite::aot {
namespace {

using Allocations = std::vector<std::shared_ptr<Allocation>>;
using Trees = std::vector<std::shared_ptr<sparse::Tree>>;

std::string_view describe(Arch arch) { return arch == Arch::x64 ? "the CPU" : "CUDA"; }

std::shared_ptr<Device> device_for(Arch arch, const std::filesystem::path& directory,
                                   const std::shared_ptr<Device>& given) {
  if (!given) {
    if (arch == Arch::x64) return cpu::CpuDevice::create();
    return cuda::CudaDevice::create();
  }
  if (given->arch() == arch) return given;
  throw ModuleError(concatenate("the module ", directory, " was saved for ", describe(arch),
                                " and cannot run on ", describe(given->arch())));
}

// Every file of a module, verified. Only `loader` brings any of their code into the process.
class Files {
 public:
  Files(const std::filesystem::path& directory, const Manifest& manifest) : directory_(directory) {
    for (const auto& [name, file] : manifest.files) {
      contents_[name] = read_verified(directory / name, file.bytes, file.checksum);
    }
  }

  [[nodiscard]] const std::string& contents_of(const std::string& file) const {
    return contents_.at(file);
  }

  LoadedKernel::Loader loader(const std::shared_ptr<Device>& device, Signature signature,
                              const CodeRecord& code) {
    signature.messages = code.messages;
    signature.scratch_slots = code.scratch_slots;
    signature.uses_random = code.uses_random;
    signature.trees = code.trees;
    const std::string& contents = contents_of(code.file);
    if (device->arch() == Arch::cuda) {
      return
          [gpu = std::static_pointer_cast<cuda::CudaDevice>(device), signature,
           program = cuda::Program{contents, code.tasks}] { return gpu->load(signature, program); };
    }
    std::shared_ptr<SharedLibrary>& library = libraries_[code.file];
    if (!library) library = std::make_shared<SharedLibrary>(contents, directory_ / code.file);
    const auto function = reinterpret_cast<cpu::KernelFunction>(library->find(code.symbol));
    return [cpu = std::static_pointer_cast<cpu::CpuDevice>(device), signature, function, library] {
      return cpu->load(signature, function, library);
    };
  }

 private:
  std::filesystem::path directory_;
  std::map<std::string, std::string> contents_;
  std::map<std::string, std::shared_ptr<SharedLibrary>> libraries_;
};

std::shared_ptr<sparse::Tree> load_tree(const TreeRecord& record,
                                        const std::shared_ptr<Device>& device, const Files& files,
                                        const std::filesystem::path& directory) {
  auto tree = sparse::Tree::create(device, layout_of(record));
  for (const auto& [node, scalars, file] : record.contents) {
    if (sparse::restore_cells(*tree, node, scalars, files.contents_of(file))) continue;
    throw ModuleError(
        concatenate(directory / file, " does not hold cells of the sparse node that names it"));
  }
  return tree;
}

BoundMemory memory_of(const KernelRecord& kernel, const Allocations& allocations,
                      const Trees& trees) {
  std::map<int, std::shared_ptr<Allocation>> by_parameter;
  for (const auto [tree, handle, columns] : kernel.trees) {
    const Allocations parts = trees[static_cast<std::size_t>(tree)]->allocations();
    for (int k = 0; k <= columns; ++k)
      by_parameter[handle + k] = parts[static_cast<std::size_t>(k)];
  }
  auto memory = kernel.memories.begin();
  int number = 0;
  for (const Parameter& parameter : kernel.signature.parameters) {
    if (parameter.kind == Parameter::Kind::memory && !by_parameter.contains(number)) {
      by_parameter[number] = allocations[static_cast<std::size_t>(*memory++)];
    }
    ++number;
  }
  return {by_parameter.begin(), by_parameter.end()};
}

FieldView view_of(const FieldRecord& field, const std::shared_ptr<Device>& device,
                  const Allocations& allocations, const Trees& trees) {
  if (!field.words.empty()) {
    std::vector<quant::PackedView::Component> components;
    components.reserve(field.words.size());
    for (const FieldRecord& words : field.words) {
      components.push_back(
          {view_of(words, device, allocations, trees), field.packings[components.size()]});
    }
    return quant::packed_view(field.element, field.origin, std::move(components));
  }
  FieldView view{device, field.dtype, field.element, field.extents, field.origin};
  for (const auto& [memory, placement] : field.components) {
    view.components.push_back({allocations[static_cast<std::size_t>(memory)], placement});
  }
  for (const auto [number, column, offset] : field.sparse) {
    const std::shared_ptr<sparse::Tree>& tree = trees[static_cast<std::size_t>(number)];
    const sparse::Column& data = tree->layout().column(column);
    const Level items{.extent = tree->layout().most_items(data), .stride = data.item_bytes};
    view.components.push_back({{tree, &tree->column(column)}, {offset, {items}}});
    view.sparse.push_back({tree, column});
  }
  return view;
}

// Each of its kernels picks its own code, so one loader serves every coverage.
std::shared_ptr<LoadedKernel> as_one_kernel(const LoadedGraph& graph, const Signature& signature,
                                            const std::shared_ptr<Device>& device,
                                            const std::shared_ptr<Stager>& stager) {
  std::vector<GraphKernel> kernels;
  for (const std::shared_ptr<LoadedKernel>& kernel : graph.kernels) {
    const auto code_for = [kernel](std::span<const Slot> slots) -> Executable& {
      return kernel->executable(slots);
    };
    kernels.push_back({&kernel->signature(), kernel->memory(), code_for});
  }
  const LoadedKernel::Loader loader = [outline = graph.outline, kernels, device] {
    return std::make_unique<LaunchGraph>(outline, kernels, device);
  };
  return std::make_shared<LoadedKernel>(KernelRecord{signature},
                                        LoadedKernel::Loaders{loader, loader, loader},
                                        BoundMemory{}, stager);
}

}  // namespace

LoadedModule::LoadedModule(const std::filesystem::path& directory, const LoadOptions& options) {
  const std::filesystem::path path = directory / manifest_file;
  const Manifest manifest = read_manifest(path);
  Files files(directory, manifest);
  device = device_for(manifest.arch, directory, options.device);
  std::shared_ptr<Stager> stager;
  if (manifest.arch == Arch::x64) {
    target = choose_cpu_target(manifest.targets, options.cpu, host_cpu_level());
  } else {
    const auto& gpu = static_cast<const cuda::CudaDevice&>(*device);
    target = choose_gpu_target(manifest.targets, gpu.compute_capability());
    stager = std::make_shared<Stager>(device);
  }

  Allocations allocations;
  for (const std::int64_t bytes : manifest.memories) allocations.push_back(device->allocate(bytes));
  for (const TreeRecord& tree : manifest.trees) {
    trees.push_back(load_tree(tree, device, files, directory));
  }
  for (const auto& [field, file] : manifest.contents) {
    view_of(field, device, allocations, trees).copy_from_host(files.contents_of(file).data());
  }
  for (const FieldRecord& field : manifest.fields) {
    field_names.push_back(field.name);
    fields.push_back(view_of(field, device, allocations, trees));
  }
  const auto load = [&](const KernelRecord& kernel) {
    LoadedKernel::Loaders loaders;
    for (const CodeRecord& record : kernel.code) {
      if (record.target != target) continue;
      loaders[static_cast<std::size_t>(record.coverage)] =
          files.loader(device, kernel.signature, record);
    }
    if (!loaders.front()) {
      throw ModuleError(concatenate(path, " has no ", target, " code for ", kernel.signature.name));
    }
    return std::make_shared<LoadedKernel>(kernel, std::move(loaders),
                                          memory_of(kernel, allocations, trees), stager);
  };
  for (const KernelRecord& kernel : manifest.kernels) {
    kernel_names.push_back(kernel.signature.name);
    kernels.push_back(load(kernel));
  }
  for (const GraphRecord& record : manifest.graphs) {
    graph_names.push_back(record.outline.name);
    LoadedGraph& graph = graphs.emplace_back(LoadedGraph{record.outline});
    for (const KernelRecord& kernel : record.kernels) graph.kernels.push_back(load(kernel));
    graph.whole = as_one_kernel(graph, record.signature, device, stager);
  }
}

std::set<std::pair<std::shared_ptr<sparse::Tree>, int>> highest_sparse_nodes(
    const FieldView& field) {
  std::set<std::pair<std::shared_ptr<sparse::Tree>, int>> nodes;
  for (const auto& [tree, column] : field.sparse) {
    const sparse::SparseLayout& layout = tree->layout();
    const std::vector<int> path = layout.path_to(layout.column(column).node);
    nodes.emplace(tree, *std::ranges::find_if(path, [&](int node) {
                    return layout.node(node).kind != sparse::Kind::dense;
                  }));
  }
  return nodes;
}

}  // namespace taichi_lite::aot
