#include "taichi_lite/runtime/module/prototype.h"

#include "taichi_lite/runtime/module/module_error.h"

namespace taichi_lite::aot {
namespace {

// Numbers go through `to_string`, since a stream groups digits as the program's locale does.
std::string type_of(DType dtype, Shape shape) {
  std::string type(name(dtype));
  if (shape.rank > 0) type += "[" + std::to_string(shape.rows) + "]";
  if (shape.rank > 1) type += "[" + std::to_string(shape.columns) + "]";
  return type;
}

std::string type_of(const Parameter& parameter) {
  std::string element = type_of(parameter.dtype, parameter.shape);
  if (parameter.kind == Parameter::Kind::value) return element;
  return (parameter.written ? "array<" : "const array<") + element + ", " +
         std::to_string(parameter.rank) + ">";
}

}  // namespace

std::string prototype_of(const Signature& signature, std::span<const std::string> result_names) {
  std::string parameters;
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.kind == Parameter::Kind::memory) continue;
    if (!parameters.empty()) parameters += ", ";
    parameters += parameter.name + ": " + type_of(parameter);
  }
  std::string results;
  for (std::size_t index = 0; index < signature.results.size(); ++index) {
    if (index > 0) results += ", ";
    if (index < result_names.size()) results += result_names[index] + ": ";
    results += type_of(signature.results[index].dtype, signature.results[index].shape);
  }
  return "(" + parameters + (results.empty() ? ")" : ") -> (" + results + ")");
}

void refuse_header(std::string_view name, std::string_view declared,
                   const std::optional<std::string>& actual) {
  const std::string found = actual ? concatenate(name, *actual) : "no kernel or graph of that name";
  throw ModuleError(concatenate(
      "the module does not match the module.h that this program was compiled with. The header has ",
      name, declared, ", but the module has ", found,
      ". Compile the program again with this module's header"));
}

}  // namespace taichi_lite::aot
