#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "damage.h"
#include "taichi_lite/codegen/dsl.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/cuda/grid.h"
#include "taichi_lite/runtime/module/files.h"
#include "taichi_lite/runtime/module/loaded_module.h"
#include "taichi_lite/runtime/module/manifest.h"

namespace {

namespace fs = std::filesystem;
using namespace taichi_lite;
using Json = nlohmann::json;

// No manifest here has a right to more.
constexpr std::int64_t most_bytes = std::int64_t{64} << 20;

// The manifest's text, with a checksum that matches again.
std::string sealed(Json root) {
  if (root.is_object() && root.contains("module")) {
    root["checksum"] = aot::checksum(root["module"].dump());
  }
  return root.dump();
}

// A copy of a module that an earlier release saved.
struct SavedModule {
  explicit SavedModule(const std::string& backend) {
    fs::copy(fs::path(TAICHI_LITE_SAVED_MODULES) / "version_1" / backend, folder.path());
  }

  // A new one, since its trees are what is of interest. It has every kind of node.
  SavedModule() {
    const dsl::Tree tree(device);
    const auto blocks = tree.dense({2}).pointer({2, 3});
    const auto masked =
        blocks.bitmasked({2, 2}).dense({1, 2}).place<dsl::Vector<short, 2>>("masked");
    const auto list = blocks.dynamic(9, 4);
    const auto listed = list.place<double>("listed", {-1, 0, 5});
    const auto below = list.pointer({2}).place<int>("below");
    for (int k = 0; k < 3; ++k) {
      masked.write({3 * k, 5 * k}, {1, 2});
      listed.write({k, k, 7 + (3 * k)}, 3);
      below.write({k, 1, k}, 4);
    }
    dsl::Exporter exporter(Arch::x64);
    dsl::add_kernel(exporter, dsl::Kernel("look_up", [&](dsl::Builder& k) {
                      return k.buffer(masked)(0, 0)[0] + k.buffer(listed)(0, 0, 5) +
                             k.buffer(below)(0, 0, 0);
                    }));
    dsl::add_field(exporter, masked);
    dsl::add_field(exporter, listed);
    dsl::add_field(exporter, below);
    exporter.save(folder.path());
  }

  [[nodiscard]] fs::path manifest() const { return folder.path() / aot::manifest_file; }
  [[nodiscard]] fs::path code() const {
    const Json files = Json::parse(contents_of(manifest()))["module"]["files"];
    return folder.path() / files.begin().key();
  }
  [[nodiscard]] aot::LoadedModule load() const { return {folder.path(), {.device = device}}; }

  TemporaryFolder folder;
  std::shared_ptr<Device> device = cpu::CpuDevice::create({.max_threads = 1});
};

// Every value of the tree, parents first.
void collect(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& child : value) collect(child, values);
}

Json odd_number(const Json& old, Chance& chance) {
  const std::int64_t near = old.is_number_integer() ? old.get<std::int64_t>() % (1 << 30) : 0;
  const std::uint64_t power = std::uint64_t{1} << chance.below(64);
  const std::array<Json, 12> numbers = {0,        1,         -1,
                                        near + 1, near - 1,  near * 2,
                                        power,    power - 1, static_cast<std::int64_t>(0 - power),
                                        0.5,      1e300,     std::numeric_limits<int>::max()};
  return chance.among(numbers);
}

void mutate(Json& root, Chance& chance) {
  static const Json odd_values = Json::parse(R"([null, true, [], {}, [[]], [0], [2, 2], [1, 1, 1],
      [46340, 46340], "", ".", "..", "a/b", "a\u0000b", "manifest.json", "n", "9999999d", "s", "u1",
      "f64", "value", "array", "memory", "huge", "x64", "cuda", "sm_", "x86-64", "\u00e9"])");
  std::vector<Json*> values;
  collect(root, values);
  Json& value = *chance.among(values);
  const std::size_t way = chance.below(8);
  if (way == 0) {
    value = chance.among(odd_values);
  } else if (way == 1) {
    value = Json(*chance.among(values));
  } else if (value.is_structured() && !value.empty()) {
    const auto child = std::next(value.begin(), static_cast<int>(chance.below(value.size())));
    if (value.is_array() && way % 2 == 0) {
      value.push_back(Json(*child));
    } else {
      value.erase(child);
    }
  } else {
    value = value.is_number() ? odd_number(value, chance) : chance.among(odd_values);
  }
}

// A changed manifest cannot give a sparse field other extents without being refused, so it is
// small.
void use_sparse(const FieldView& field) {
  const auto bytes = static_cast<std::size_t>(field.element_count() * field.element.count() *
                                              byte_size(field.dtype));
  const std::string margin(4096, '!');
  std::string host = margin + std::string(bytes, '?') + margin;
  field.copy_to_host(&host[margin.size()]);
  REQUIRE((host.starts_with(margin) && host.ends_with(margin)));
  field.write(field.origin, 0, 1);
  REQUIRE(field.read(field.origin, 0) == 1);
  for (const auto& [tree, node] : aot::highest_sparse_nodes(field)) tree->deactivate_all(node);
  field.copy_to_host(&host[margin.size()]);
  REQUIRE((host == margin + std::string(bytes, '\0') + margin));
}

// A copy to the host must write every byte of the host's array, and none around it.
void use(const FieldView& field) {
  if (field.is_sparse()) return use_sparse(field);
  const std::int64_t count = field.element_count();
  REQUIRE(count >= 0);
  REQUIRE(count <= field.components[0].memory->bytes());
  const std::int64_t bytes = count * field.element.count() * byte_size(field.dtype);
  if (bytes > most_bytes) return;
  const std::string margin(4096, '!');
  std::string host = margin + std::string(static_cast<std::size_t>(bytes), '?') + margin;
  field.fill(std::vector<Bits>(field.components.size(), 0x0101010101010101));
  field.copy_to_host(&host[margin.size()]);
  REQUIRE((host == margin + std::string(static_cast<std::size_t>(bytes), '\1') + margin));
  if (count == 0) return;
  std::vector<std::int64_t> last = field.origin;
  for (std::size_t axis = 0; axis < last.size(); ++axis) last[axis] += field.extents[axis] - 1;
  REQUIRE(field.read(last, 0) % 256 == 1);
}

// All that the host works out for a launch. The code is not run: no reader can tell whether a
// manifest describes it truly.
void prepare_launches(const aot::KernelRecord& kernel) {
  const Signature& signature = kernel.signature;
  constexpr auto most_slots = static_cast<int>(most_bytes / sizeof(Slot));
  REQUIRE(std::max(signature.argument_slots, signature.result_slots) <= most_slots);
  const std::vector<Slot> arguments(static_cast<std::size_t>(signature.argument_slots), 3);
  for (const aot::CodeRecord& code : kernel.code) {
    REQUIRE(code.scratch_slots <= most_slots);
    for (const Message& message : code.messages) {
      REQUIRE(std::ssize(format(message, std::vector<Bits>(message.value_count()))) < most_bytes);
    }
    for (const cuda::TaskLaunch& task : code.tasks) {
      REQUIRE(cuda::grid_size(task, arguments, 0, 100) > 0);
      REQUIRE(cuda::shared_memory_bytes(task, signature, arguments) >= 0);
    }
  }
}

// Whether the text was taken as a manifest. Any failure but a ModuleError fails the test.
bool try_manifest(const SavedModule& module, const std::string& text) {
  try {
    const aot::Manifest manifest = aot::parse_manifest(text, module.manifest());
    for (const aot::KernelRecord& kernel : manifest.kernels) prepare_launches(kernel);
    if (manifest.arch == Arch::cuda) return true;
    replace_file(module.manifest(), text);
    for (const FieldView& field : module.load().fields) use(field);
    return true;
  } catch (const aot::ModuleError&) {
    return false;
  } catch (const Error& error) {
    // A larger machine could hold such fields.
    if (error.kind() != ErrorKind::out_of_memory) throw;
    return false;
  }
}

}  // namespace

TEST_CASE("a manifest with damaged bytes is refused unless it means the same", "[damage]") {
  const std::string backend = GENERATE("cpu", "cuda");
  const SavedModule module(backend);
  const std::string whole = contents_of(module.manifest());
  const Json meaning = Json::parse(whole);
  for (unsigned seed = 0; seed < seed_count(300); ++seed) {
    CAPTURE(backend, seed);
    Chance chance(seed);
    const std::string text = with_damaged_bytes(whole, chance);
    if (try_manifest(module, text)) REQUIRE((Json::parse(text)["module"] == meaning["module"]));
  }
}

TEST_CASE("a changed manifest with a matching checksum is refused or safe to use", "[damage]") {
  const std::string backend = GENERATE("cpu", "cuda");
  const SavedModule module(backend);
  const Json whole = Json::parse(contents_of(module.manifest()));
  const unsigned seeds = seed_count(500);
  unsigned taken = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(backend, seed);
    Chance chance(seed);
    Json root = whole;
    // Most values describe code, so the fields would seldom have a turn.
    Json& part = chance.below(3) == 0 ? root["module"]["fields"] : root;
    for (std::size_t left = 1 + chance.below(2); left > 0; --left) mutate(part, chance);
    taken += try_manifest(module, sealed(root)) ? 1 : 0;
  }
  // The changes get past the checksum, and reach the checks behind it.
  CHECK(taken > seeds / 50);
  CHECK(taken < seeds / 2);
}

TEST_CASE("a changed sparse tree with a matching checksum is refused or safe to use", "[damage]") {
  const SavedModule module;
  const Json whole = Json::parse(contents_of(module.manifest()));
  const unsigned seeds = seed_count(500);
  unsigned taken = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Chance chance(seed);
    Json root = whole;
    Json& tree = root["module"]["trees"][0];
    const std::array parts = {&tree, &tree["nodes"], &tree["contents"], &root["module"]["fields"],
                              &root["module"]["kernels"][0]["trees"]};
    mutate(*chance.among(parts), chance);
    taken += try_manifest(module, sealed(root)) ? 1 : 0;
  }
  CHECK(taken > seeds / 50);
  CHECK(taken < seeds / 2);
}

TEST_CASE("changed active cells with a matching checksum are refused or safe to use", "[damage]") {
  const SavedModule module;
  const Json whole = Json::parse(contents_of(module.manifest()));
  const unsigned seeds = seed_count(300);
  unsigned taken = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Chance chance(seed);
    Json root = whole;
    Json& file = chance.among(root["module"]["trees"][0]["contents"])["file"];
    std::string bytes = contents_of(module.folder.path() / file.get<std::string>());
    if (chance.below(2) == 0) {
      bytes = with_damaged_bytes(bytes, chance);
    } else {
      // Most damage gives an index or a count that is far too large. These are nearly right.
      bytes[chance.below(bytes.size() / 8) * 8] = static_cast<char>(chance.below(14));
    }
    file = "cells";
    replace_file(module.folder.path() / "cells", bytes);
    root["module"]["files"]["cells"] = {{"bytes", bytes.size()},
                                        {"checksum", aot::checksum(bytes)}};
    taken += try_manifest(module, sealed(root)) ? 1 : 0;
  }
  CHECK(taken > seeds / 50);
  CHECK(taken < seeds / 2);
}

TEST_CASE("a manifest that the runtime cannot rely on says why", "[damage]") {
  struct Change {
    std::string place, value, problem;
  };
  const std::string digit = "/fields/0/components/0/digits/0";
  const std::string code = "/kernels/0/code/0";
  const std::vector<Change> changes = {
      {"/fields/0/extents/0", "3", "layout does not match its extents"},
      {"/fields/0/extents/0", "5", "layout does not match its extents"},
      {"/fields/0/extents/0", "-4", "extents are impossible"},
      {"/fields/0/origin/0", "9223372036854775807", "extents are impossible"},
      {"/fields/0/origin/0", "18446744073709551615", "out of range"},
      {"/fields/0/components/0/offset", "1", "not aligned"},
      {digit + "/divisor", "2", "layout does not match its extents"},
      {digit + "/stride", "12", "not aligned"},
      {digit + "/stride", "0", "elements overlap"},
      {digit + "/axis", "1e300", "not an integer"},
      {"/kernels/0/results/0/shape", "[46340, 46340]", "too many slots"},
      {code + "/scratch_slots", "2147483647", "too many slots"},
      {code + "/messages/0/parts/1/text", "\"n\"", "doesn't match the type"},
      {code + "/tasks/0/block_size", "0", "block size"},
      {code + "/tasks/0/shared_targets/0/bytes", "-64", "shared target"},
      {code + "/tasks/0/shared_targets/0/array", "4", "shared target"},
      {"/files/a" + std::string(1, '\0'), R"({"bytes": 0, "checksum": ""})", "outside the module"},
  };
  const Json whole = Json::parse(contents_of(SavedModule("cuda").manifest()));
  for (const Change& change : changes) {
    CAPTURE(change.place, change.value);
    Json root = whole;
    root["module"][Json::json_pointer(change.place)] = Json::parse(change.value);
    CHECK_THROWS_AS(aot::parse_manifest(sealed(root), "name"), aot::ModuleError);
    CHECK_THROWS_WITH(aot::parse_manifest(sealed(root), "name"), contains(change.problem));
  }
}

TEST_CASE("a very deep or very wide manifest is refused", "[damage]") {
  constexpr std::size_t count = 300'000;
  const std::string deep = std::string(count, '[') + std::string(count, ']');
  CHECK_THROWS_WITH(aot::parse_manifest(deep, "name"), contains("nested too deeply"));
  std::string wide = "[{}";
  for (std::size_t item = 0; item < count; ++item) wide += ",{}";
  CHECK_THROWS_WITH(aot::parse_manifest(wide + "]", "name"), contains("is not the manifest"));
}

TEST_CASE("a module with damaged code is refused", "[damage]") {
  const SavedModule module("cpu");
  const fs::path path = module.code();
  const std::string whole = contents_of(path);
  for (unsigned seed = 0; seed < seed_count(100); ++seed) {
    CAPTURE(seed);
    Chance chance(seed);
    replace_file(path, with_damaged_bytes(whole, chance));
    REQUIRE_THROWS_AS(module.load(), aot::ModuleError);
  }
  replace_file(path, whole);
  CHECK(module.load().field_names == std::vector<std::string>{"bins"});
}

TEST_CASE("a module's file that is larger than memory is refused unread", "[damage]") {
  const SavedModule module("cpu");
  fs::resize_file(module.code(), vast_file_bytes);
  CHECK_THROWS_WITH(module.load(), contains(".so\" has been altered"));
  fs::resize_file(module.manifest(), vast_file_bytes);
  CHECK_THROWS_WITH(module.load(), contains("manifest.json\" is too large"));
}
