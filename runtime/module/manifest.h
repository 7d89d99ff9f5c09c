// What a module's manifest.json says. docs/aot.md describes the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "taichi_lite/runtime/cuda/kernel_abi.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/graph_outline.h"
#include "taichi_lite/runtime/module/tree_record.h"
#include "taichi_lite/runtime/placement.h"
#include "taichi_lite/runtime/quant/format.h"
#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::aot {

// A release reads every version up to its own. The first rises when an older reader would misread
// a manifest, and the second when an older runtime could not serve the code.
inline constexpr int format_version = 4;
inline constexpr int abi_version = 2;

inline constexpr const char* format_name = "taichi_lite module";
inline constexpr const char* manifest_file = "manifest.json";

// The arguments that one compilation of a kernel is right for. Each covers those before it.
enum class Coverage : std::uint8_t {
  fast,     // contiguous arrays of ordinary size that do not overlap
  general,  // any arrays whose extents are below 2^31
  huge,     // any arrays
};

struct CodeRecord {
  std::string target;
  Coverage coverage = Coverage::fast;
  std::string file;
  std::string symbol;                   // CPU
  std::vector<cuda::TaskLaunch> tasks;  // CUDA
  std::vector<Message> messages;
  int scratch_slots = 0;
  bool uses_random = false;
  std::vector<TreeUse> trees;  // one for each of the kernel's
};

struct KernelRecord {
  // Its handle and its columns fill consecutive memory parameters.
  struct Tree {
    int tree = 0;
    int parameter = 0;
    int columns = 0;  // the tree may have gained more since the kernel was compiled
  };

  Signature signature;        // without what a CodeRecord holds
  std::vector<int> memories;  // for each memory parameter in turn, less those of trees
  std::string metadata;
  std::vector<CodeRecord> code;
  std::vector<Tree> trees;
  std::vector<std::string> result_names;  // one for each result, or none
};

struct GraphRecord {
  GraphOutline outline;
  std::vector<KernelRecord> kernels;  // its own, which the module does not list
  Signature signature;                // follows from those two, and is not saved
};

struct FieldRecord {
  struct Component {
    int memory = 0;
    Placement placement;
  };
  struct SparseComponent {
    int tree = 0;
    int column = 0;
    std::int64_t offset = 0;  // within an item
  };

  std::string name;
  DType dtype = DType::f32;
  Shape element;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> origin;
  std::vector<Component> components;
  std::vector<SparseComponent> sparse;  // in place of `components`
  // Of a quantised field, in place of both: each component's words, and where it is in them.
  std::vector<FieldRecord> words;
  std::vector<quant::Packing> packings;
};

// What a load copies into some or all of the components of a field.
struct ContentsRecord {
  FieldRecord field;
  std::string file;  // the scalars in C order, with the components last
};

struct FileRecord {
  std::int64_t bytes = 0;
  std::string checksum;
};

struct Manifest {
  Arch arch = Arch::x64;
  std::vector<std::string> targets;  // from the most portable to the fastest
  std::map<std::string, FileRecord> files;
  std::vector<std::int64_t> memories;  // the bytes of each allocation that holds fields
  std::vector<FieldRecord> fields;
  std::vector<KernelRecord> kernels;
  std::vector<ContentsRecord> contents;  // from format version 2
  std::vector<TreeRecord> trees;         // from format version 3 and ABI version 2
  // In any version, since an older reader can do without them. Their temporaries need version 4.
  std::vector<GraphRecord> graphs;
};

// In the oldest versions of the format and the ABI that can hold it, so that older runtimes load
// all they can.
std::string to_text(const Manifest& manifest);
// Both throw a ModuleError that names `path`, where the text is from.
Manifest parse_manifest(std::string_view text, const std::filesystem::path& path);
Manifest read_manifest(const std::filesystem::path& path);

// Whether the text is UTF-8, and so comes back from a manifest unchanged.
bool is_storable(const std::string& text);

}  // namespace taichi_lite::aot
