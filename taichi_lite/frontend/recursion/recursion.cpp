#include "taichi_lite/frontend/recursion/recursion.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/frontend/recursion/call_loop.h"

namespace taichi_lite::frontend {

using ir::Value;
using ir::Values;

// A call's arguments as scalars.
//
// A reference to an element travels as its indices. One to a variable of the kernel takes nothing,
// since the function can use that variable itself. A variable of the calling function is copied
// in and out as a whole, and once however many references lead to it. Nothing else can reach it
// meanwhile, so that is the same as sharing it.
class Recursion::Arguments {
 public:
  Arguments(Tracer& tracer, std::span<const CallArgument> given, int first_own_variable)
      : tracer_(tracer), given_(given) {
    for (const CallArgument& argument : given) {
      if (const auto* value = std::get_if<Tensor>(&argument)) {
        add_to_form(Kind::value, *value);
        std::ranges::copy(value->elements, std::back_inserter(scalars_));
      } else {
        add_place(std::get<Place>(argument), first_own_variable);
      }
    }
    std::ranges::copy(read(copied_), std::back_inserter(scalars_));
  }

  [[nodiscard]] const Values& scalars() const { return scalars_; }
  // Equal for the arguments that one definition can take.
  [[nodiscard]] const std::vector<std::int64_t>& form() const { return form_; }
  // The caller's variables that are copied in and out.
  [[nodiscard]] const std::vector<int>& copied() const { return copied_; }

  struct Received {
    std::vector<CallArgument> parameters;
    std::vector<int> copies;  // a variable for each of `copied`
  };

  // The same arguments as the function sees them, in the region that has just been opened.
  [[nodiscard]] Received receive() const {
    ir::GraphBuilder& builder = tracer_.builder();
    const auto take = [&](Value& scalar) { scalar = builder.add_region_argument(scalar->type); };
    Received received{{given_.begin(), given_.end()}, {}};
    for (CallArgument& parameter : received.parameters) {
      if (auto* value = std::get_if<Tensor>(&parameter)) {
        std::ranges::for_each(value->elements, take);
        continue;
      }
      auto& place = std::get<Place>(parameter);
      std::ranges::for_each(place.indices, take);
      for (Value& component : place.components) {
        if (!component->is_constant()) take(component);
      }
    }
    for (const int original : copied_) {
      const ir::Variable model = variable(original);
      const Place copy = declare(tracer_, model.name, generate(Shape::vector(model.size), [&](int) {
                                   return builder.add_region_argument(ir::Type::of(model.dtype));
                                 }));
      received.copies.push_back(copy.target);
      for (CallArgument& parameter : received.parameters) {
        auto* place = std::get_if<Place>(&parameter);
        if (place == nullptr || !place->is_variable() || place->target != original) continue;
        place->target = copy.target;
        place->declaration = copy.declaration;
      }
    }
    return received;
  }

  // All the elements of these variables.
  [[nodiscard]] Values read(const std::vector<int>& variables) const {
    ir::GraphBuilder& builder = tracer_.builder();
    Values elements;
    for (const int number : variables) {
      for (int k = 0; k < variable(number).size; ++k) {
        elements.push_back(
            builder.get(number, variable(number).dtype, builder.integer(DType::i32, k)));
      }
    }
    return elements;
  }

  void copy_out(Values::const_iterator element) const {
    ir::GraphBuilder& builder = tracer_.builder();
    for (const int number : copied_) {
      for (int k = 0; k < variable(number).size; ++k)
        builder.set(number, builder.integer(DType::i32, k), *element++);
    }
  }

  [[nodiscard]] const ir::Variable& variable(int number) const {
    return tracer_.kernel().variables.at(static_cast<std::size_t>(number));
  }

 private:
  enum class Kind : std::uint8_t { value, element, kernel_variable, copied_variable };

  void add_to_form(Kind kind, const auto& typed) {
    form_.insert(form_.end(), {static_cast<int>(kind), static_cast<int>(typed.dtype),
                               typed.shape.rank, typed.shape.rows, typed.shape.columns});
  }

  void add_place(const Place& place, int first_own_variable) {
    if (!place.is_variable() || place.target < first_own_variable) {
      add_to_form(place.is_variable() ? Kind::kernel_variable : Kind::element, place);
      form_.push_back(place.target);
    } else {
      add_to_form(Kind::copied_variable, place);
      const auto position = std::ranges::find(copied_, place.target) - copied_.begin();
      if (position == std::ssize(copied_)) copied_.push_back(place.target);
      form_.insert(form_.end(), {position, variable(place.target).size});
    }
    for (const Value index : place.indices) {
      form_.push_back(static_cast<int>(index->dtype()));
      scalars_.push_back(index);
    }
    for (const Value component : place.components) {
      form_.push_back(component->is_constant() ? component->immediate : -1);
      if (!component->is_constant()) scalars_.push_back(component);
    }
  }

  Tracer& tracer_;
  std::span<const CallArgument> given_;
  Values scalars_;
  std::vector<std::int64_t> form_;
  std::vector<int> copied_;
};

int Recursion::define(const RecursiveFunction& function, const Arguments& arguments) {
  std::vector<std::int64_t> key = arguments.form();
  key.push_back(function.identity);
  const auto [entry, is_new] =
      numbers_.try_emplace(std::move(key), static_cast<int>(definitions_.size()));
  const int number = entry->second;
  if (!is_new) return number;

  definitions_.push_back({function.name, {}});
  const int location = tracer_.builder().location();
  const int draft = control_.begin_draft();
  const auto [parameters, copies] = arguments.receive();
  const std::vector<Tensor> results = function.trace(parameters);
  expect(std::ranges::equal(results, function.results,
                            [](const Tensor& value, const Result& declared) {
                              return value.dtype == declared.dtype && value.shape == declared.shape;
                            }),
         "a recursive function gives the results that it declares");
  Values yields;
  for (const Tensor& result : results)
    std::ranges::copy(result.elements, std::back_inserter(yields));
  std::ranges::copy(arguments.read(copies), std::back_inserter(yields));
  definitions_[static_cast<std::size_t>(number)].body =
      control_.end_draft(draft, std::move(yields));
  tracer_.builder().set_location(location);
  return number;
}

std::vector<Tensor> Recursion::call(const RecursiveFunction& function,
                                    std::span<const CallArgument> arguments) {
  const bool is_outermost = definitions_.empty();
  if (is_outermost) first_own_variable_ = static_cast<int>(tracer_.kernel().variables.size());
  const Arguments passed(tracer_, arguments, first_own_variable_);
  const int callee = define(function, passed);

  Values scalars;
  if (is_outermost) {
    numbers_.clear();
    scalars = build_call_loop(tracer_, control_, std::exchange(definitions_, {}), passed.scalars(),
                              first_own_variable_);
  } else {
    std::vector<ir::Type> types;
    const auto add_types = [&](DType type, int count) {
      types.insert(types.end(), static_cast<std::size_t>(count), ir::Type::of(type));
    };
    for (const Result& result : function.results) add_types(result.dtype, result.shape.count());
    for (const int copied : passed.copied())
      add_types(passed.variable(copied).dtype, passed.variable(copied).size);
    scalars = tracer_.builder()
                  .append(ir::Op::call, {}, passed.scalars(), {.immediate = callee}, {}, types)
                  ->results;
  }

  auto next = scalars.cbegin();
  std::vector<Tensor> results;
  results.reserve(function.results.size());
  for (const Result& result : function.results)
    results.push_back(generate(result.shape, [&](int) { return *next++; }));
  passed.copy_out(next);
  return results;
}

}  // namespace taichi_lite::frontend
