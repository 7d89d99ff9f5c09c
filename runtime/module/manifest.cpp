#include "taichi_lite/runtime/module/manifest.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>
#include <type_traits>

#include "taichi_lite/runtime/module/files.h"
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

constexpr std::int64_t int_limit = std::numeric_limits<int>::max();
constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();
constexpr int max_depth = 32;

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
}

void describe(auto& entry, Parameter& parameter) {
  entry("kind", parameter.kind);
  if (parameter.kind != Parameter::Kind::value) entry("written", parameter.written);
  if (parameter.kind == Parameter::Kind::memory) return;
  entry("name", parameter.name);
  entry("dtype", parameter.dtype);
  entry("shape", parameter.shape);
  if (parameter.kind == Parameter::Kind::array) entry("rank", parameter.rank);
}

void describe(auto& entry, Result& result) {
  entry("dtype", result.dtype);
  entry("shape", result.shape);
}

void describe(auto& entry, KernelRecord& kernel) {
  entry("name", kernel.signature.name);
  entry("parameters", kernel.signature.parameters);
  entry("results", kernel.signature.results);
  entry("memories", kernel.memories);
  entry("metadata", kernel.metadata);
  entry("code", kernel.code);
}

void describe(auto& entry, Digit& digit) {
  entry("axis", digit.axis);
  entry("divisor", digit.divisor);
  entry("extent", digit.extent);
  entry("stride", digit.stride);
}

void describe(auto& entry, FieldRecord::Component& component) {
  entry("memory", component.memory);
  entry("offset", component.placement.offset);
  entry("digits", component.placement.digits);
}

void describe(auto& entry, FieldRecord& field) {
  entry("name", field.name);
  entry("dtype", field.dtype);
  entry("shape", field.element);
  entry("extents", field.extents);
  entry("origin", field.origin);
  entry("components", field.components);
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
}

Names names_of(Arch /*value*/) { return arch_names; }
Names names_of(Parameter::Kind /*value*/) { return kind_names; }
Names names_of(Coverage /*value*/) { return coverage_names; }
Names names_of(DType /*value*/) { return dtype_names; }

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

struct Writer {
  void operator()(const char* key, auto& value) { object[key] = write(value); }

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

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw std::invalid_argument(std::string(otherwise));
}

struct Reader {
  void operator()(const char* key, auto& value) const { read(object.at(key), value); }

  template <typename T>
  static void read(const Json& json, T& value) {
    if constexpr (Plain<T>) {
      json.get_to(value);
      require(json == Json(value), "a number is out of range");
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

bool is_index(std::int64_t index, const auto& items) {
  return index >= 0 && index < std::ssize(items);
}

void add_slots(int& total, int count) {
  require(!__builtin_add_overflow(total, count, &total), "a kernel has too many slots");
}

// Derives what the file leaves out, and checks what the runtime relies on.
void complete(KernelRecord& kernel, const Manifest& manifest) {
  Signature& signature = kernel.signature;
  auto memory = kernel.memories.begin();
  for (Parameter& parameter : signature.parameters) {
    require(parameter.rank >= 0 && parameter.rank <= int_limit / 4, "an array has no such rank");
    parameter.slot = signature.argument_slots;
    add_slots(signature.argument_slots, parameter.slot_count());
    if (parameter.kind != Parameter::Kind::memory) continue;
    require(memory != kernel.memories.end() && is_index(*memory, manifest.memories),
            "a kernel uses a memory that is not listed");
    parameter.bytes = manifest.memories[static_cast<std::size_t>(*memory++)];
  }
  for (const Result& result : signature.results) {
    add_slots(signature.result_slots, result.shape.count());
  }
  for (const CodeRecord& code : kernel.code) {
    require(manifest.files.contains(code.file), "a kernel is in a file that is not listed");
    require(code.scratch_slots >= 0, "a kernel has a negative number of slots");
    for (const Message& message : code.messages) {
      for (const MessagePart& part : message.parts) {
        if (part.value) check_conversion(part.text, *part.value);
      }
    }
  }
}

void check(const FieldRecord& field, const Manifest& manifest) {
  require(field.origin.size() == field.extents.size() &&
              std::ssize(field.components) == field.element.count(),
          "a field's sizes disagree");
  const bool is_empty = std::ranges::find(field.extents, 0) != field.extents.end();
  for (const auto& [memory, placement] : field.components) {
    require(is_index(memory, manifest.memories), "a field is in a memory that is not listed");
    std::int64_t last = placement.offset;
    require(last >= 0, "a field starts before its memory");
    for (const Digit& digit : placement.digits) {
      require(is_index(digit.axis, field.extents) && digit.divisor > 0 && digit.extent > 0 &&
                  digit.stride >= 0 && digit.stride <= (no_limit - last) / digit.extent,
              "a field's layout is impossible");
      last += (digit.extent - 1) * digit.stride;
    }
    const std::int64_t bytes = manifest.memories[static_cast<std::size_t>(memory)];
    require(is_empty || last <= bytes - byte_size(field.dtype), "a field ends after its memory");
  }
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

Manifest read_checked(std::string_view text, const std::filesystem::path& path) {
  // Writing the values out again, for the checksum, recurses.
  const Json root = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    require(depth <= max_depth, "it is nested too deeply");
    return true;
  });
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
  for (const auto& [name, file] : manifest.files) {
    require(name.find('/') == std::string::npos, "a file lies outside the module");
  }
  for (const std::int64_t bytes : manifest.memories) require(bytes >= 0, "a size is negative");
  for (const FieldRecord& field : manifest.fields) check(field, manifest);
  for (KernelRecord& kernel : manifest.kernels) complete(kernel, manifest);
  return manifest;
}

}  // namespace

std::string to_text(const Manifest& manifest) {
  Manifest walked = manifest;
  Json root;
  root["format"] = format_name;
  root["format_version"] = format_version;
  root["abi_version"] = abi_version;
  root["module"] = Writer::write(walked);
  root["checksum"] = checksum_of(root["module"]);
  return dump(root, 1) + "\n";
}

Manifest parse_manifest(std::string_view text, const std::filesystem::path& path) {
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

bool is_storable(const std::string& text) {
  return dump(text, -1) == Json(text).dump(-1, ' ', false, Json::error_handler_t::ignore);
}

}  // namespace taichi_lite::aot
