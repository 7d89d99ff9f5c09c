#include "taichi_lite/runtime/module/manifest.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>
#include <type_traits>
#include <utility>

#include "taichi_lite/runtime/module/files.h"
#include "taichi_lite/runtime/module/manifest_checks.h"
#include "taichi_lite/runtime/module/module_error.h"

namespace taichi_lite::aot {
namespace {

using Json = nlohmann::json;
using Names = std::span<const std::string_view>;

// The names are part of the format, and follow the order of each enumeration.
constexpr std::array<std::string_view, 2> arch_names = {"x64", "cuda"};
constexpr std::array<std::string_view, 3> kind_names = {"value", "array", "memory"};
constexpr std::array<std::string_view, 3> coverage_names = {"fast", "general", "huge"};
constexpr std::array<std::string_view, 13> dtype_names = {
    "u1", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"};
static_assert(dtype_names.size() == all_dtypes.size());
constexpr std::array<std::string_view, 4> node_names = {"dense", "pointer", "bitmasked", "list"};
constexpr std::array<std::string_view, 3> quant_names = {"integer", "fixed", "floating"};
constexpr auto role_names = std::to_array<std::string_view>(
    {"counters", "data", "table", "mask", "mask_snapshot", "lengths", "owner", "state",
     "block_snapshot", "free_blocks", "released_blocks"});
static_assert(role_names.size() == sparse::role_count);

constexpr std::int64_t int_limit = std::numeric_limits<int>::max();
constexpr int max_depth = 32;
constexpr std::int64_t largest_manifest = std::int64_t{256} << 20;

// Both the writer and the reader walk these descriptions, so that they cannot disagree.
void describe(auto& entry, MessagePart& part) {
  entry("text", part.text);
  entry("value", part.value);
}

void describe(auto& entry, Message& message) {
  entry("parts", message.parts);
  entry("file", message.location.file);
  entry("line", message.location.line);
  entry("column", message.location.column);
  entry("end_column", message.location.end_column);
}

void describe(auto& entry, cuda::SharedTarget& target) {
  entry("bytes", target.bytes);
  entry("array", target.array);
}

void describe(auto& entry, cuda::TaskLaunch& task) {
  entry("entry", task.entry);
  entry("block_size", task.block_size);
  entry("iterations", task.iterations);
  entry("shared_targets", task.shared_targets);
  entry.unless_empty("array_bytes", task.array_bytes);
  entry.unless_empty("extra_waves", task.extra_waves);
  entry.unless_empty("count_scale", task.count_scale);
  entry.unless_empty("count_slots", task.count_slots);
  if (task.count_scale != 0) entry("count_divisor", task.count_divisor);
}

void describe(auto& entry, TreeUse& use) {
  // A member that is added and not saved fails to compile here.
  auto& [parameter, claims, releases, may_write_released] = use;
  entry("parameter", parameter);
  entry("claims_blocks", claims);
  entry("releases_blocks", releases);
  entry("may_write_released_blocks", may_write_released);
}

void describe(auto& entry, CodeRecord& code) {
  entry("target", code.target);
  entry("coverage", code.coverage);
  entry("file", code.file);
  entry("symbol", code.symbol);
  entry("tasks", code.tasks);
  entry("messages", code.messages);
  entry("scratch_slots", code.scratch_slots);
  entry("uses_random", code.uses_random);
  entry.unless_empty("trees", code.trees);
}

void describe(auto& entry, BoxExtent& extent) {
  entry("slot", extent.slot);
  entry("constant", extent.constant);
}

void describe(auto& entry, Parameter& parameter) {
  entry("kind", parameter.kind);
  if (parameter.kind != Parameter::Kind::value) entry("written", parameter.written);
  if (parameter.kind == Parameter::Kind::memory) return;
  entry("name", parameter.name);
  entry("dtype", parameter.dtype);
  entry("shape", parameter.shape);
  if (parameter.kind == Parameter::Kind::array) entry("rank", parameter.rank);
  entry.unless_empty("overwritten", parameter.overwritten);
}

void describe(auto& entry, Result& result) {
  entry("dtype", result.dtype);
  entry("shape", result.shape);
}

void describe(auto& entry, KernelRecord::Tree& tree) {
  entry("tree", tree.tree);
  entry("parameter", tree.parameter);
  entry("columns", tree.columns);
}

void describe(auto& entry, KernelRecord& kernel) {
  entry("name", kernel.signature.name);
  entry("parameters", kernel.signature.parameters);
  entry("results", kernel.signature.results);
  entry.unless_empty("result_names", kernel.result_names);
  entry("memories", kernel.memories);
  entry("metadata", kernel.metadata);
  entry("code", kernel.code);
  entry.unless_empty("trees", kernel.trees);
}

void describe(auto& entry, Dispatch& dispatch) {
  entry("kernel", dispatch.kernel);
  entry("arguments", dispatch.arguments);
}

void describe(auto& entry, Temporary& temporary) {
  entry("like", temporary.like);
  entry("divisor", temporary.length.divisor);
  entry("most", temporary.length.most);
  entry("extra", temporary.length.extra);
}

void describe(auto& entry, GraphRecord& graph) {
  entry("name", graph.outline.name);
  entry("arguments", graph.outline.arguments);
  entry("dispatches", graph.outline.dispatches);
  entry("kernels", graph.kernels);
  entry.unless_empty("temporaries", graph.outline.temporaries);
  entry.unless_empty("matched", graph.outline.matched);
}

void describe(auto& entry, Level& level) {
  entry("axis", level.axis);
  entry("divisor", level.divisor);
  entry("extent", level.extent);
  entry("stride", level.stride);
}

void describe(auto& entry, FieldRecord::Component& component) {
  entry("memory", component.memory);
  entry("offset", component.placement.offset);
  entry("digits", component.placement.levels);
}

void describe(auto& entry, FieldRecord::SparseComponent& component) {
  entry("tree", component.tree);
  entry("column", component.column);
  entry("offset", component.offset);
}

void describe(auto& entry, quant::Member& member) {
  entry("kind", member.format.kind);
  entry("bits", member.format.bits);
  entry("signed", member.format.is_signed);
  entry("compute", member.format.compute);
  entry("scale", member.format.scale);
  entry("exponent_bits", member.format.exponent_bits);
  entry("shift", member.shift);
  entry("exponent_shift", member.exponent_shift);
  entry("shares_exponent", member.shares_exponent);
}

void describe(auto& entry, quant::Packing& packing) {
  entry("dtype", packing.word.dtype);
  entry("members", packing.word.members);
  entry("per_word", packing.word.per_word);
  entry("member", packing.member);
}

void describe(auto& entry, FieldRecord& field) {
  entry("name", field.name);
  entry("dtype", field.dtype);
  entry("shape", field.element);
  entry("extents", field.extents);
  entry("origin", field.origin);
  entry("components", field.components);
  entry.unless_empty("sparse", field.sparse);
  entry.unless_empty("words", field.words);
  entry.unless_empty("packings", field.packings);
}

void describe(auto& entry, ContentsRecord& contents) {
  entry("field", contents.field);
  entry("file", contents.file);
}

void describe(auto& entry, Layout::Axis& axis) {
  entry("axis", axis.number);
  entry("extent", axis.extent);
}

void describe(auto& entry, sparse::Node& node) {
  entry("kind", node.kind);
  entry("parent", node.parent);
  entry("axes", node.axes);
  if (node.kind != sparse::Kind::list) return;
  entry("head", node.head);
  entry("max_length", node.max_length);
}

void describe(auto& entry, sparse::Column& column) {
  entry("role", column.role);
  entry("node", column.node);
  entry("items", column.items);
  entry("item_bytes", column.item_bytes);
}

void describe(auto& entry, sparse::ColumnScalar& scalar) {
  entry("column", scalar.column);
  entry("offset", scalar.offset);
  entry("dtype", scalar.dtype);
}

void describe(auto& entry, TreeRecord::Contents& contents) {
  entry("node", contents.node);
  entry("scalars", contents.scalars);
  entry("file", contents.file);
}

void describe(auto& entry, TreeRecord& tree) {
  entry("nodes", tree.nodes);
  entry("columns", tree.columns);
  entry("contents", tree.contents);
}

void describe(auto& entry, FileRecord& file) {
  entry("bytes", file.bytes);
  entry("checksum", file.checksum);
}

void describe(auto& entry, Manifest& manifest) {
  entry("arch", manifest.arch);
  entry("targets", manifest.targets);
  entry("files", manifest.files);
  entry("memories", manifest.memories);
  entry("fields", manifest.fields);
  entry("kernels", manifest.kernels);
  entry.unless_empty("contents", manifest.contents);
  entry.unless_empty("trees", manifest.trees);
  entry.unless_empty("graphs", manifest.graphs);
}

Names names_of(Arch /*value*/) { return arch_names; }
Names names_of(Parameter::Kind /*value*/) { return kind_names; }
Names names_of(Coverage /*value*/) { return coverage_names; }
Names names_of(DType /*value*/) { return dtype_names; }
Names names_of(quant::Kind /*value*/) { return quant_names; }
Names names_of(sparse::Kind /*value*/) { return node_names; }
Names names_of(sparse::Role /*value*/) { return role_names; }

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

struct Writer {
  void operator()(const char* key, auto& value) { object[key] = write(value); }
  void unless_empty(const char* key, auto& values) {
    if (!values.empty()) (*this)(key, values);
  }
  void unless_empty(const char* key, std::int64_t& bytes) {
    if (bytes != 0) (*this)(key, bytes);
  }

  template <typename T>
  static Json write(T& value) {
    if constexpr (Plain<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return names_of(value)[static_cast<std::size_t>(value)];
    } else {
      Writer writer;
      describe(writer, value);
      return std::move(writer.object);
    }
  }
  template <typename T>
  static Json write(std::vector<T>& values) {
    Json list = Json::array();
    for (T& value : values) list.push_back(write(value));
    return list;
  }
  static Json write(std::map<std::string, FileRecord>& files) {
    Writer writer;
    for (auto& [name, file] : files) writer(name.c_str(), file);
    return std::move(writer.object);
  }
  static Json write(std::optional<DType>& type) { return type ? write(*type) : Json(); }
  static Json write(Shape& shape) {
    std::vector sizes = {shape.rows, shape.columns};
    sizes.resize(static_cast<std::size_t>(shape.rank));
    return write(sizes);
  }

  Json object = Json::object();
};

struct Reader {
  void operator()(const char* key, auto& value) const { read(object.at(key), value); }
  void unless_empty(const char* key, auto& values) const {
    if (object.contains(key)) (*this)(key, values);
  }

  template <typename T>
  static void read(const Json& json, T& value) {
    if constexpr (std::signed_integral<T>) {
      require(json.is_number_integer(), "a value is not an integer");
      require(json.is_number_unsigned() ? std::in_range<T>(json.get<std::uint64_t>())
                                        : std::in_range<T>(json.get<std::int64_t>()),
              "a number is out of range");
      json.get_to(value);
    } else if constexpr (Plain<T>) {
      json.get_to(value);
    } else if constexpr (std::is_enum_v<T>) {
      const Names names = names_of(value);
      const auto found = std::ranges::find(names, json.get_ref<const std::string&>());
      require(found != names.end(), json.dump() + " is not supported by this release");
      value = static_cast<T>(found - names.begin());
    } else {
      const Reader reader{json};
      describe(reader, value);
    }
  }
  template <typename T>
  static void read(const Json& json, std::vector<T>& values) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) read(item, values.emplace_back());
  }
  static void read(const Json& json, std::map<std::string, FileRecord>& files) {
    for (const auto& [name, file] : json.get_ref<const Json::object_t&>()) read(file, files[name]);
  }
  static void read(const Json& json, std::optional<DType>& type) {
    if (!json.is_null()) read(json, type.emplace());
  }
  static void read(const Json& json, Shape& shape) {
    std::vector<int> sizes;
    read(json, sizes);
    shape.rank = static_cast<int>(sizes.size());
    sizes.resize(2, 1);
    require(shape.rank <= 2 && sizes[0] > 0 && sizes[1] > 0 && sizes[0] <= int_limit / sizes[1],
            "a shape is not that of a scalar, a vector or a matrix");
    shape.rows = sizes[0];
    shape.columns = sizes[1];
  }

  const Json& object;
};

// Writing values out again, for the checksum, recurses, and parsing them does not. The parser's own
// callback could tell the depth, but makes a long list take quadratic time.
void check_depth(const Json& json, int levels_left) {
  if (!json.is_structured()) return;
  require(levels_left > 0, "it is nested too deeply");
  for (const Json& item : json) check_depth(item, levels_left - 1);
}

// A file name or a printed text need not be UTF-8, but JSON must.
std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Over the values and not the file's bytes, so that new line ends or indentation do no harm.
std::string checksum_of(const Json& module) { return checksum(dump(module, -1)); }

void check_version(const Json& root, const char* key, int newest,
                   const std::filesystem::path& path) {
  std::int64_t version = 0;
  Reader{root}(key, version);
  require(version >= 1, concatenate("there is no ", key, " ", version));
  if (version <= newest) return;
  throw ModuleError(concatenate(path, " is from a newer taichi_lite: it has ", key, " ", version,
                                ", and this release reads up to ", newest));
}

void check_size(std::int64_t bytes, const std::filesystem::path& path) {
  if (bytes <= largest_manifest) return;
  throw ModuleError(concatenate(path, " is too large: it has ", bytes,
                                " bytes, and a manifest at most ", largest_manifest));
}

bool has_large_shared_arrays(const Manifest& manifest) {
  const auto in_code = [](const CodeRecord& code) {
    return std::ranges::any_of(code.tasks, &cuda::TaskLaunch::array_bytes);
  };
  const auto in_kernel = [&](const KernelRecord& kernel) {
    return std::ranges::any_of(kernel.code, in_code);
  };
  return std::ranges::any_of(manifest.kernels, in_kernel) ||
         std::ranges::any_of(manifest.graphs, [&](const GraphRecord& graph) {
           return std::ranges::any_of(graph.kernels, in_kernel);
         });
}

int oldest_format_for(const Manifest& manifest) {
  const auto has_own_arrays = [](const GraphRecord& graph) {
    return !graph.outline.temporaries.empty() || !graph.outline.matched.empty();
  };
  if (std::ranges::any_of(manifest.graphs, has_own_arrays)) return 4;
  if (!manifest.trees.empty()) return 3;
  return manifest.contents.empty() ? 1 : 2;
}

Manifest read_checked(std::string_view text, const std::filesystem::path& path) {
  const Json root = Json::parse(text);
  check_depth(root, max_depth);
  if (!root.contains("format") || root.at("format") != format_name) {
    throw ModuleError(concatenate(path, " is not the manifest of a taichi_lite module"));
  }
  check_version(root, "format_version", format_version, path);
  check_version(root, "abi_version", abi_version, path);
  if (root.at("checksum") != checksum_of(root.at("module"))) {
    throw ModuleError(concatenate(path, " has been altered: its checksum does not match"));
  }
  Manifest manifest;
  Reader{root}("module", manifest);
  check_and_complete(manifest);
  return manifest;
}

}  // namespace

std::string to_text(const Manifest& manifest) {
  Manifest walked = manifest;
  Json root;
  root["format"] = format_name;
  root["format_version"] = oldest_format_for(manifest);
  root["abi_version"] =
      manifest.trees.empty() && !has_large_shared_arrays(manifest) ? 1 : abi_version;
  root["module"] = Writer::write(walked);
  root["checksum"] = checksum_of(root["module"]);
  return dump(root, 1) + "\n";
}

Manifest parse_manifest(std::string_view text, const std::filesystem::path& path) {
  check_size(std::ssize(text), path);
  try {
    return read_checked(text, path);
  } catch (const Json::parse_error& error) {
    throw ModuleError(concatenate(path, " is truncated or is not JSON: ", error.what()));
  } catch (const Json::exception& error) {
    throw ModuleError(concatenate(path, " is not a valid manifest: ", error.what()));
  } catch (const std::invalid_argument& error) {
    throw ModuleError(concatenate(path, " is not a valid manifest: ", error.what()));
  }
}

Manifest read_manifest(const std::filesystem::path& path) {
  const OpenFile file(path);
  check_size(file.bytes(), path);
  return parse_manifest(file.read(), path);
}

bool is_storable(const std::string& text) {
  return dump(text, -1) == Json(text).dump(-1, ' ', false, Json::error_handler_t::ignore);
}

}  // namespace taichi_lite::aot
