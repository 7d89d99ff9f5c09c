#include "taichi_lite/dsl/graph.h"

#include <algorithm>
#include <map>
#include <utility>

namespace taichi_lite::dsl {
namespace {

using Names = std::vector<std::string>;

// All that two uses of one argument must share, as text. The type of the indices may differ.
std::vector<std::string> passed_types(const DynamicKernel& kernel) {
  std::vector<std::string> types;
  for (const Parameter& parameter : kernel.traced().signature.parameters) {
    if (parameter.kind == Parameter::Kind::memory) continue;
    const std::optional<BufferType>& buffer =
        detail::Access::handle(kernel)->parameters[types.size()];
    if (!buffer) {
      types.push_back(describe(parameter.dtype, parameter.shape));
      continue;
    }
    types.push_back(concatenate("a ", buffer->order == Order::column_major ? "column-major " : "",
                                buffer->rank, "-D array of ",
                                describe(buffer->dtype, buffer->element)));
  }
  return types;
}

Names names_in(const Dispatch& dispatch, const GraphOutline& outline) {
  Names names;
  names.reserve(dispatch.arguments.size());
  for (const int number : dispatch.arguments) {
    names.push_back(outline.arguments[static_cast<std::size_t>(number)]);
  }
  return names;
}

}  // namespace

void Graph::check(const DynamicKernel& kernel, const Names& arguments, detail::Where where) const {
  const std::vector<std::string> types = passed_types(kernel);
  if (types.size() != arguments.size()) {
    throw detail::error_at(
        ErrorKind::argument,
        concatenate(kernel.name(), " takes ", types.size(), " arguments, not ", arguments.size()),
        where);
  }
  std::map<std::string, std::string> known;
  for (std::size_t number = 0; number < types_.size(); ++number) {
    known[outline_.arguments[number]] = types_[number];
  }
  for (std::size_t position = 0; position < types.size(); ++position) {
    const auto& [name, type] = *known.try_emplace(arguments[position], types[position]).first;
    if (type == types[position]) continue;
    throw detail::error_at(ErrorKind::argument,
                           concatenate("the graph '", outline_.name, "' uses '", name, "' as ",
                                       type, ", but ", kernel.name(), " needs ", types[position]),
                           where);
  }
}

void Graph::add(const DynamicKernel& kernel, const Names& arguments) {
  const auto found = std::ranges::find_if(
      kernels_, [&](const DynamicKernel& each) { return &each.traced() == &kernel.traced(); });
  Dispatch dispatch{static_cast<int>(found - kernels_.begin())};
  if (found == kernels_.end()) kernels_.push_back(kernel);
  for (const std::string& type : passed_types(kernel)) {
    const std::string& name = arguments[dispatch.arguments.size()];
    const auto named = std::ranges::find(outline_.arguments, name);
    dispatch.arguments.push_back(static_cast<int>(named - outline_.arguments.begin()));
    if (named != outline_.arguments.end()) continue;
    outline_.arguments.push_back(name);
    types_.push_back(type);
  }
  outline_.dispatches.push_back(std::move(dispatch));
}

void Graph::dispatch(const DynamicKernel& kernel, const Names& arguments, detail::Where where) {
  check(kernel, arguments, where);
  add(kernel, arguments);
}

void Graph::append(const Graph& other, detail::Where where) {
  // The other graph may be this one.
  std::vector<std::pair<DynamicKernel, Names>> launches;
  for (const Dispatch& each : other.outline_.dispatches) {
    const auto& [kernel, names] = launches.emplace_back(
        other.kernels_[static_cast<std::size_t>(each.kernel)], names_in(each, other.outline_));
    check(kernel, names, where);
  }
  for (const auto& [kernel, names] : launches) add(kernel, names);
}

}  // namespace taichi_lite::dsl
