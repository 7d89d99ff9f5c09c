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

}  // namespace

void Graph::check(const DynamicKernel& kernel, const Names& arguments, detail::Where where) const {
  const std::vector<std::string> types = passed_types(kernel);
  if (types.size() != arguments.size()) {
    throw detail::error_at(
        ErrorKind::argument,
        concatenate(kernel.name(), " takes ", types.size(), " arguments, not ", arguments.size()),
        where);
  }
  std::map<std::string, std::string> known = types_;
  for (std::size_t position = 0; position < types.size(); ++position) {
    const auto& [name, type] = *known.try_emplace(arguments[position], types[position]).first;
    if (type == types[position]) continue;
    throw detail::error_at(ErrorKind::argument,
                           concatenate("the graph '", outline_.name, "' uses '", name, "' as ",
                                       type, ", but ", kernel.name(), " needs ", types[position]),
                           where);
  }
}

void Graph::check_temporary(const std::string& name, const std::string& like,
                            TemporaryLength length, detail::Where where) const {
  bool conflicts = name == like || std::ranges::count(outline_.arguments, name) != 0;
  if (const auto found = std::ranges::find(temporaries_, name); found != temporaries_.end()) {
    const Temporary& known =
        outline_.temporaries[static_cast<std::size_t>(found - temporaries_.begin())];
    conflicts = name_of(known.like) != like || known.length != length;
  }
  if (!conflicts) return;
  throw detail::error_at(
      ErrorKind::argument,
      concatenate("the graph '", outline_.name, "' already uses '", name, "' for another array"),
      where);
}

int Graph::number_of(const std::string& name) {
  if (const auto found = std::ranges::find(temporaries_, name); found != temporaries_.end()) {
    return ~static_cast<int>(found - temporaries_.begin());
  }
  const auto number = std::ranges::find(outline_.arguments, name) - outline_.arguments.begin();
  if (number == std::ssize(outline_.arguments)) outline_.arguments.push_back(name);
  return static_cast<int>(number);
}

const std::string& Graph::name_of(int number) const {
  return number < 0 ? temporaries_[~static_cast<std::size_t>(number)]
                    : outline_.arguments[static_cast<std::size_t>(number)];
}

Names Graph::names_of(const std::vector<int>& numbers) const {
  Names names;
  names.reserve(numbers.size());
  for (const int number : numbers) names.push_back(name_of(number));
  return names;
}

void Graph::add(const DynamicKernel& kernel, const Names& arguments) {
  const auto found = std::ranges::find_if(
      kernels_, [&](const DynamicKernel& each) { return &each.traced() == &kernel.traced(); });
  Dispatch dispatch{static_cast<int>(found - kernels_.begin())};
  if (found == kernels_.end()) kernels_.push_back(kernel);
  for (const std::string& type : passed_types(kernel)) {
    const std::string& name = arguments[dispatch.arguments.size()];
    dispatch.arguments.push_back(number_of(name));
    types_.try_emplace(name, type);
  }
  outline_.dispatches.push_back(std::move(dispatch));
}

void Graph::dispatch(const DynamicKernel& kernel, const Names& arguments, detail::Where where) {
  check(kernel, arguments, where);
  add(kernel, arguments);
}

void Graph::add_temporary(const std::string& name, const std::string& like, TemporaryLength length,
                          detail::Where where) {
  check_temporary(name, like, length, where);
  if (std::ranges::count(temporaries_, name) != 0) return;
  outline_.temporaries.push_back({number_of(like), length});
  temporaries_.push_back(name);
}

void Graph::require_matching(const Names& arrays) {
  std::vector<int> numbers;
  numbers.reserve(arrays.size());
  for (const std::string& name : arrays) numbers.push_back(number_of(name));
  if (std::ranges::count(outline_.matched, numbers) == 0) outline_.matched.push_back(numbers);
}

void Graph::append(const Graph& other, detail::Where where) {
  // The other graph may be this one, in which case only its launches are new.
  std::vector<std::pair<DynamicKernel, Names>> launches;
  for (const Dispatch& each : other.outline_.dispatches) {
    const auto& [kernel, names] = launches.emplace_back(
        other.kernels_[static_cast<std::size_t>(each.kernel)], other.names_of(each.arguments));
    check(kernel, names, where);
  }
  for (int k = 0; const auto& [like, length] : other.outline_.temporaries) {
    check_temporary(other.name_of(~k++), other.name_of(like), length, where);
  }
  for (const std::string& name : other.outline_.arguments) number_of(name);
  for (int k = 0; const auto& [like, length] : other.outline_.temporaries) {
    add_temporary(other.name_of(~k++), other.name_of(like), length, where);
  }
  for (const std::vector<int>& arrays : other.outline_.matched) {
    require_matching(other.names_of(arrays));
  }
  for (const auto& [kernel, names] : launches) add(kernel, names);
}

}  // namespace taichi_lite::dsl
