#include "taichi_lite/codegen/aot/header.h"

#include <algorithm>
#include <set>
#include <vector>

#include "taichi_lite/codegen/aot/identifiers.h"
#include "taichi_lite/runtime/module/prototype.h"

namespace taichi_lite::aot {
namespace {

// Types are named from the global namespace, since a kernel or a parameter may be called `std`.
// Numbers go through `to_string`, since a stream groups digits as the program's locale does.
using std::to_string;
using Texts = std::vector<std::string>;

std::string join(const Texts& texts, const char* separator = ", ") {
  std::string joined;
  for (const std::string& text : texts) joined += (joined.empty() ? "" : separator) + text;
  return joined;
}

std::string scalar_type(DType type) {
  switch (type) {
    case DType::u1: return "bool";
    case DType::f16: return "::taichi_lite::aot::Float16";
    case DType::bf16: return "::taichi_lite::aot::BFloat16";
    case DType::f32: return "float";
    case DType::f64: return "double";
    default:
      return concatenate(is_signed_integer(type) ? "::std::int" : "::std::uint", bit_width(type),
                         "_t");
  }
}

std::string value_type(DType dtype, Shape shape) {
  const auto array_of = [](const std::string& item, int size) {
    return concatenate("::std::array<", item, ", ", to_string(size), ">");
  };
  std::string type = scalar_type(dtype);
  if (shape.rank > 1) type = array_of(type, shape.columns);
  return shape.rank > 0 ? array_of(type, shape.rows) : type;
}

bool is_integer_scalar(const Parameter& parameter) {
  return parameter.kind == Parameter::Kind::value && parameter.shape.rank == 0 &&
         is_integer(parameter.dtype);
}

std::string parameter_type(const Parameter& parameter) {
  const std::string scalar = scalar_type(parameter.dtype);
  if (parameter.kind == Parameter::Kind::array) {
    return concatenate("const ::taichi_lite::aot::Array<", parameter.written ? "" : "const ",
                       scalar, ", ", to_string(parameter.rank + parameter.shape.rank), ">&");
  }
  if (is_integer_scalar(parameter)) return "::taichi_lite::aot::Integer<" + scalar + ">";
  return parameter.shape.rank == 0 ? scalar
                                   : "const " + value_type(parameter.dtype, parameter.shape) + "&";
}

class HeaderWriter {
 public:
  std::string write(const Manifest& manifest, const std::string& module_name) {
    Texts names;
    Texts lookups;
    std::vector<const Signature*> signatures;
    std::vector<Texts> result_names;
    const auto add = [&](const Signature& signature, const Texts& results) {
      signatures.push_back(&signature);
      result_names.push_back(results);
      names.push_back(signature.name);
      lookups.push_back(concatenate("loaded_.declared(", string_literal(signature.name), ", ",
                                    string_literal(prototype_of(signature, results)), ")"));
    };
    for (const KernelRecord& kernel : manifest.kernels) add(kernel.signature, kernel.result_names);
    for (const GraphRecord& graph : manifest.graphs) add(graph.signature, {});
    const std::string space = declare({module_name}, Letters::ascii).front();
    const Texts functions = declare(names, Letters::ascii);
    std::string body;
    for (std::size_t number = 0; number < functions.size(); ++number) {
      body += function(*signatures[number], result_names[number], functions[number], number);
    }
    std::string hide;
    std::string restore;
    for (const std::string& identifier : declared_) {
      hide += concatenate("#pragma push_macro(\"", identifier, "\")\n#undef ", identifier, "\n");
      restore += concatenate("#pragma pop_macro(\"", identifier, "\")\n");
    }
    return concatenate(
        header_mark, ". Saving the module again overwrites it.\n#pragma once\n\n",
        "#include <array>\n#include <cstdint>\n#include <tuple>\n#include <vector>\n\n",
        "#include <taichi_lite/runtime/module/module.h>\n\n",
        "// No macro of the including file may replace one of these names.\n", hide,
        "\nnamespace taichi_lite::modules::", space, " {\n\nclass Kernels {\n public:\n",
        "  // Throws a ModuleError unless the module has these functions, as they are declared "
        "here.\n",
        "  explicit Kernels([[maybe_unused]] const ::taichi_lite::aot::Module& loaded_)\n",
        "      : kernels_{", join(lookups, ",\n                 "), "} {}\n", body,
        "\n private:\n  ::std::vector<::taichi_lite::aot::Kernel> kernels_;\n};\n\n",
        "}  // namespace taichi_lite::modules::", space, "\n\n", restore);
  }

 private:
  Texts declare(const Texts& names, Letters letters) {
    Texts identifiers = identifiers_for(names, letters);
    for (const std::string& identifier : identifiers) {
      // GCC's push_macro does not handle other names.
      const auto is_ascii = [](unsigned char c) { return c < 0x80; };
      if (std::ranges::all_of(identifier, is_ascii)) declared_.insert(identifier);
    }
    return identifiers;
  }

  std::string function(const Signature& signature, const Texts& result_names,
                       const std::string& name, std::size_t number) {
    std::vector<Parameter> passed = signature.parameters;
    std::erase_if(passed, [](const auto& each) { return each.kind == Parameter::Kind::memory; });
    Texts arguments;
    for (const Parameter& parameter : passed) arguments.push_back(parameter.name);
    arguments = declare(arguments, Letters::any);
    Texts declarations;
    for (const Parameter& parameter : passed) {
      std::string& argument = arguments[declarations.size()];
      declarations.push_back("\n      " + parameter_type(parameter) + " " + argument);
      if (is_integer_scalar(parameter)) argument += ".value";
    }

    Texts types;
    Texts outputs;
    for (const Result& result : signature.results) {
      types.push_back(value_type(result.dtype, result.shape));
      outputs.push_back("::std::get<" + to_string(outputs.size()) + ">(results_)");
    }
    if (types.size() == 1) outputs = {"results_"};
    std::string type = types.empty() ? "void" : types.front();
    if (types.size() > 1) type = "::std::tuple<" + join(types) + ">";

    std::string body = concatenate("    kernels_[", to_string(number), "].call({", join(arguments),
                                   "}, {", join(outputs), "});\n");
    if (!types.empty()) body = "    " + type + " results_{};\n" + body + "    return results_;\n";
    const std::string comment =
        result_names.empty()
            ? ""
            : "\n  // Returns " + join(identifiers_for(result_names, Letters::any)) + ".";
    return concatenate(comment, "\n  ", type, " ", name, "(", join(declarations, ","),
                       ") const {\n", body, "  }\n");
  }

  std::set<std::string> declared_;
};

}  // namespace

std::string generate_header(const Manifest& manifest, const std::string& module_name) {
  return HeaderWriter().write(manifest, module_name);
}

}  // namespace taichi_lite::aot
