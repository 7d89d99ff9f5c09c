#include "taichi_lite/codegen/x64/cpu_model.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <algorithm>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::codegen::x64 {
namespace {

CpuModel model_with(llvm::StringRef name, const llvm::StringMap<bool>& features) {
  CpuModel model{name.str()};
  for (const auto& feature : features) {
    if (feature.second) model.features.insert(feature.first().str());
  }
  return model;
}

}  // namespace

CpuModel CpuModel::of_host() {
  return model_with(llvm::sys::getHostCPUName(), llvm::sys::getHostCPUFeatures());
}

CpuModel CpuModel::named(const std::string& name) {
  if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) == llvm::X86::CK_None) {
    throw Error(ErrorKind::argument, concatenate("unknown CPU model '", name, "'"));
  }
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(name, listed);
  llvm::StringMap<bool> features;
  for (const llvm::StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, true, features);
  }
  return model_with(name, features);
}

std::string CpuModel::lacks(const std::string& level) const {
  // Every CPU has the first level, and a host does not report all of it.
  const std::set<std::string> given = named(levels.front()).features;
  for (const std::string& feature : named(level).features) {
    if (!given.contains(feature) && !features.contains(feature)) return feature;
  }
  return {};
}

std::string CpuModel::highest_level() const {
  return *std::ranges::find_if(levels.rbegin(), levels.rend(),
                               [&](const char* level) { return lacks(level).empty(); });
}

}  // namespace taichi_lite::codegen::x64
