// taichi_lite.linalg._eigen. A matrix crosses as NumPy arrays in compressed-column form.

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <memory>
#include <tuple>
#include <vector>

#include "solvers.h"

namespace taichi_lite::sparse {
namespace {

namespace py = pybind11;

using Indices = py::array_t<Index, py::array::c_style>;
using Values = py::array_t<double, py::array::c_style>;
// The number of rows, where each column starts, and each entry's row and value.
using Compressed = std::tuple<Index, Indices, Indices, Values>;

Eigen::Map<const Matrix> view(const Compressed& matrix) {
  const auto& [height, starts, rows, values] = matrix;
  return {height, starts.size() - 1, values.size(), starts.data(), rows.data(), values.data()};
}

Eigen::Map<const Vector> view(const Values& vector) { return {vector.data(), vector.size()}; }

Compressed to_python(Matrix&& matrix) {
  matrix.makeCompressed();
  return {matrix.rows(), Indices(matrix.cols() + 1, matrix.outerIndexPtr()),
          Indices(matrix.nonZeros(), matrix.innerIndexPtr()),
          Values(matrix.nonZeros(), matrix.valuePtr())};
}

Values to_python(const Vector& vector) { return Values(vector.size(), vector.data()); }

Indices to_python(const Permutation& order) {
  return Indices(order.size(), order.indices().data());
}

template <typename Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release released;
  return work();
}

Compressed from_triplets(Index height, Index width, const Indices& rows, const Indices& columns,
                         const Values& values) {
  std::vector<Eigen::Triplet<double, Index>> triplets;
  triplets.reserve(values.size());
  for (py::ssize_t k = 0; k < values.size(); ++k) {
    triplets.emplace_back(rows.data()[k], columns.data()[k], values.data()[k]);
  }
  Matrix matrix(height, width);
  without_gil([&] { matrix.setFromTriplets(triplets.begin(), triplets.end()); });
  return to_python(std::move(matrix));
}

void bind_arithmetic(py::module_& module) {
  module.def("from_triplets", from_triplets);
  module.def("transpose",
             [](const Compressed& matrix) { return to_python(Matrix(view(matrix).transpose())); });
  module.def("add", [](const Compressed& left, const Compressed& right) {
    return to_python(Matrix(view(left) + view(right)));
  });
  module.def("multiply_entries", [](const Compressed& left, const Compressed& right) {
    return to_python(Matrix(view(left).cwiseProduct(view(right))));
  });
  module.def("multiply", [](const Compressed& left, const Compressed& right) {
    return to_python(without_gil([&] { return Matrix(view(left) * view(right)); }));
  });
  module.def("apply", [](const Compressed& matrix, const Values& vector) {
    return to_python(Vector(view(matrix) * view(vector)));
  });
}

template <typename Factors>
std::unique_ptr<Factors> analyze(const Compressed& pattern) {
  return without_gil([&] { return std::make_unique<Factors>(view(pattern)); });
}

void bind_solvers(py::module_& module) {
  module.def("amd_order", [](const Compressed& matrix) {
    return to_python(without_gil([&] { return amd_order(view(matrix)); }));
  });
  module.def("colamd_order", [](const Compressed& matrix) {
    return to_python(without_gil([&] { return colamd_order(view(matrix)); }));
  });
  py::class_<Cholesky>(module, "Cholesky")
      .def(py::init(&analyze<Cholesky>))
      .def("factorize",
           [](Cholesky& self, const Compressed& matrix, double scale) {
             return without_gil([&] { return self.factorize(view(matrix), scale); });
           })
      .def("pivots", [](const Cholesky& self) { return to_python(self.pivots()); })
      .def("solve", [](const Cholesky& self, const Values& right_side, const Values& inverses) {
        return to_python(without_gil([&] { return self.solve(view(right_side), view(inverses)); }));
      });
  py::class_<Lu>(module, "Lu")
      .def(py::init(&analyze<Lu>))
      .def("factorize",
           [](Lu& self, const Compressed& matrix) {
             return without_gil([&] { return self.factorize(view(matrix)); });
           })
      .def("solve", [](const Lu& self, const Values& right_side) {
        return to_python(without_gil([&] { return self.solve(view(right_side)); }));
      });
  module.def("conjugate_gradient", [](const Compressed& matrix, const Values& right_side,
                                      const Values& guess, Index iterations, double tolerance) {
    const auto [solution, converged] = without_gil([&] {
      return conjugate_gradient(view(matrix), view(right_side), view(guess), iterations, tolerance);
    });
    return std::pair(to_python(solution), converged);
  });
}

}  // namespace
}  // namespace taichi_lite::sparse

PYBIND11_MODULE(_eigen, module) {
  taichi_lite::sparse::bind_arithmetic(module);
  taichi_lite::sparse::bind_solvers(module);
}
