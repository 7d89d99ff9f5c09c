#include <Eigen/Core>
#include <Eigen/Geometry>
#include <Eigen/LU>
#include <vector>

#include "dsl_testing.h"
#include "taichi_lite/dsl/eigen.h"
#include "taichi_lite/runtime/argument_binder.h"

namespace {

using Vector3 = ti::Vector<double, 3>;
using Matrix3 = ti::Matrix<double, 3, 3>;
using Wide = Eigen::Matrix<double, 2, 3>;

const Eigen::Matrix3d some_matrix{{4, 1, -2}, {0.5, 3, 1}, {2, -1, 5}};
const Eigen::Vector3d some_vector{1, -2, 3};

template <typename Expected, typename Actual>
bool is_near(const Actual& actual, const Expected& expected) {
  for (int row = 0; row < expected.rows(); ++row) {
    for (int column = 0; column < expected.cols(); ++column) {
      if (actual(row, column) != Approx(expected(row, column)).margin(1e-9)) return false;
    }
  }
  return actual.rows() == expected.rows() && actual.cols() == expected.cols();
}

// The variant that a launch with this one argument runs.
taichi_lite::Variant variant_for(const ti::DynamicKernel& kernel, const ti::Jit& jit,
                                 const ti::Argument& argument) {
  taichi_lite::ArgumentBinder binder(kernel.traced().signature, nullptr);
  ti::detail::bind_arguments(binder, *ti::detail::Access::handle(kernel), *jit.device(),
                             {&argument, 1});
  return binder.variant();
}

TEST_CASE("Eigen's fixed-size types are arguments, constants and results", "[dsl]") {
  const Eigen::Vector3d axis(0, 1, 2);
  const auto run = compiled([&](ti::Builder&, ti::Value<Matrix3> m, ti::Value<Vector3> v,
                                ti::Value<ti::Matrix<double, 2, 3>> wide) {
    return std::tuple(wide * m, m * v, v * m, cross(axis, v), inverse(m), solve(m, v),
                      outer_product(v, axis), make_matrix(v, axis + v),
                      make_vector(determinant(m), trace(m), dot(v, axis), norm(v), sum(wide)),
                      all(v < 3), any(v > 2));
  });
  const Eigen::Matrix3d& m = some_matrix;
  const Eigen::Vector3d& v = some_vector;
  const Wide wide{{1, 2, 3}, {4, 5, 6}};
  const auto [product, image, row, normal, inverse, solution, outer, rows, scalars, all, any] =
      run(m, v, m.topRows<2>() * 0 + wide);
  const Wide converted = product;
  CHECK(is_near(converted, Wide(wide * m)));
  CHECK(is_near(to_eigen(image), (m * v).eval()));
  CHECK(is_near(to_eigen(row), (m.transpose() * v).eval()));
  CHECK(is_near(to_eigen(normal), axis.cross(v)));
  CHECK(is_near(to_eigen(inverse), m.inverse().eval()));
  CHECK(is_near(m * to_eigen(solution), v));
  CHECK(is_near(to_eigen(outer), (v * axis.transpose()).eval()));
  CHECK(is_near(to_eigen(rows), Wide{{1, -2, 3}, {1, -1, 5}}));
  CHECK(is_near(to_eigen(scalars),
                Eigen::Vector<double, 5>(m.determinant(), m.trace(), v.dot(axis), v.norm(), 21)));
  CHECK((any && !all));
}

TEST_CASE("decompositions multiply back to their matrix", "[dsl]") {
  const auto run = compiled([](ti::Builder&, ti::Value<ti::Matrix<double, 2, 2>> m) {
    const auto [u, s, v] = svd(m);
    const auto [rotation, stretch] = polar_decompose(m);
    const auto [values, vectors] = symmetric_eigen(m + transpose(m));
    return std::tuple(u * s * transpose(v), rotation * stretch, rotation * transpose(rotation),
                      values);
  });
  const Eigen::Matrix2d m{{2, 3}, {-1, 2}};
  const auto [from_svd, from_polar, identity, values] = run(m);
  CHECK(is_near(to_eigen(from_svd), m));
  CHECK(is_near(to_eigen(from_polar), m));
  CHECK(is_near(to_eigen(identity), Eigen::Matrix2d::Identity()));
  CHECK(is_near(to_eigen(values), Eigen::Vector2d(6, 2)));
}

TEST_CASE("a dense matrix is indexed by row and column in any storage", "[dsl]") {
  const auto label = [](ti::Builder& k, auto matrix) {
    k.parallel_for(matrix, [&](ti::Value<int> row, ti::Value<int> column) {
      matrix(row, column) += (100 * matrix.extent(0)) + (10 * row) + column;
    });
  };
  const ti::Jit jit(tested_arch());
  const ti::Kernel<void(ti::ColumnMajorBuffer<double>)> by_columns("by_columns", label);
  const ti::Kernel<void(ti::Buffer<double, 2>)> by_rows("by_rows", label);
  const Wide expected{{200, 201, 202}, {210, 211, 212}};
  const auto check = [&](const auto& function) {
    Eigen::MatrixXd columns = Eigen::MatrixXd::Zero(2, 3);
    function(columns);
    CHECK(is_near(columns, expected));
    Eigen::Matrix<double, 2, 3, Eigen::RowMajor> rows = decltype(rows)::Zero();
    function(rows);
    CHECK(is_near(rows, expected));
    Eigen::MatrixXd large = Eigen::MatrixXd::Zero(5, 6);
    function(large.block(1, 2, 2, 3));
    CHECK(is_near(large.block(1, 2, 2, 3), expected));
    CHECK(large.sum() == expected.sum());
  };
  check(jit.compile(by_columns));
  check(jit.compile(by_rows));

  Eigen::MatrixXd matrix(4, 5);
  CHECK_FALSE(variant_for(by_columns, jit, ti::view_of(matrix)).strided);
  CHECK(variant_for(by_rows, jit, ti::view_of(matrix)).strided);
}

TEST_CASE("Eigen's vectors, columns and rows are buffers", "[dsl]") {
  const auto lengths = compiled([](ti::Builder& k, ti::Buffer<const Vector3> points,
                                   ti::Buffer<double> length) {
    k.parallel_for(points, [&](ti::Value<int> i) { length[i] = norm(points[i]) + points[i][0]; });
  });
  const Eigen::Matrix3Xd columns{{3, 2}, {0, 3}, {4, 6}};
  const Eigen::Vector2d expected(8, 9);
  Eigen::VectorXd result = Eigen::VectorXd::Zero(2);
  SECTION("each column is a point") { lengths(columns, result); }
  SECTION("each row is a point") { lengths(Eigen::MatrixX3d(columns.transpose()), result); }
  SECTION("a std::vector of points") {
    lengths(std::vector<Eigen::Vector3d>{columns.col(0), columns.col(1)}, result);
  }
  SECTION("the results go to a row") {
    Eigen::MatrixXd table = Eigen::MatrixXd::Zero(3, 2);
    lengths(columns, table.row(1));
    result << table(1, 0), table(1, 1);
  }
  CHECK(is_near(result, expected));
}

TEST_CASE("column-major matrices are the elements of a buffer", "[dsl]") {
  using Element = ti::Matrix<double, 2, 3>;
  const auto body = [](ti::Builder& k, auto matrices) {
    k.parallel_for(matrices, [&](ti::Value<int> i) {
      matrices[i] = matrices[i] * some_matrix;
      matrices[i](i, 2) = -1;
    });
  };
  const ti::Jit jit(tested_arch());
  const ti::Kernel<void(ti::ColumnMajorBuffer<Element, 1>)> by_columns("by_columns", body);
  const auto by_rows = jit.compile(ti::Kernel<void(ti::Buffer<Element>)>("by_rows", body));
  const std::vector<Wide> given = {Wide{{1, 2, 3}, {4, 5, 6}}, Wide{{0, 1, 0}, {7, 0, -3}}};
  std::vector<Wide> first = given;
  std::vector<Wide> second = given;
  ti::Array<Element> third(jit.device(), {2});
  third.copy_from(given);
  jit.compile(by_columns)(first);
  by_rows(second);
  by_rows(third);
  for (int i = 0; i < 2; ++i) {
    Wide expected = given[i] * some_matrix;
    expected(i, 2) = -1;
    CHECK(is_near(first[i], expected));
    CHECK(is_near(second[i], expected));
    CHECK(is_near(to_eigen(third.to_vector()[i]), expected));
  }
  CHECK_FALSE(variant_for(by_columns, jit, ti::view_of(first)).strided);
}

TEST_CASE("Eigen's halves have the bits of ours", "[dsl]") {
  const auto scale =
      compiled([](ti::Builder&, ti::Buffer<ti::Float16> x, ti::Value<ti::BFloat16> y) {
        x[0] *= ti::cast<ti::Float16>(y);
        return y * 2;
      });
  std::vector x = {Eigen::half(1.5F)};
  CHECK(static_cast<double>(scale(x, Eigen::bfloat16(3.0F))) == 6);
  CHECK(static_cast<float>(x[0]) == 4.5F);
}

TEST_CASE("a host buffer is viewed as an Eigen::Map", "[dsl]") {
  std::vector<Vector3> points = {{1, 2, 3}, {4, 5, 6}};
  ti::eigen_map(points)(2, 1) = 7;
  CHECK(points[1] == Vector3{4, 5, 7});

  const ti::Jit jit(tested_arch());
  ti::Array<double, 2> table(jit.device(), {2, 3});
  table.copy_from(std::vector<double>{1, 2, 3, 4, 5, 6});
  if (tested_arch() == ti::Arch::cuda) {
    CHECK_THROWS_WITH(ti::eigen_map(table), contains("on a GPU"));
    return;
  }
  CHECK(is_near(ti::eigen_map(std::as_const(table)), Wide{{1, 2, 3}, {4, 5, 6}}));
  ti::eigen_map(table)(1, 0) = 9;
  CHECK(table.to_vector()[3] == 9);
}

}  // namespace
