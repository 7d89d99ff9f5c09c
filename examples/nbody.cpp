// A ring of planets around a star, under the gravity of all of them, in the C++ kernel language.
// The ring turns rigidly at a known rate, so the program can check its own answer.
//
// usage: nbody [cpu|cuda]
#include <Eigen/Core>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <string_view>

#include "taichi_lite/codegen/dsl.h"
#include "taichi_lite/dsl/eigen.h"

namespace {

namespace ti = taichi_lite::dsl;
using Vector3 = ti::Vector<double, 3>;
using Index = ti::Value<int>;

constexpr int planets = 24;
constexpr double planet_mass = 1e-4;  // the star's mass, the ring's radius and G are 1
constexpr int steps = 200;
constexpr double pi = std::numbers::pi;

// One step of the leapfrog method. Each loop ends before the next begins.
void step(ti::Builder& k, const ti::Buffer<Vector3>& position, const ti::Buffer<Vector3>& velocity,
          const ti::Buffer<const double>& mass, const ti::Value<double>& dt) {
  const auto drift = [&](const Index& i) { position[i] += dt / 2 * velocity[i]; };
  k.parallel_for(position, drift);
  k.parallel_for(position, [&](const Index& i) {
    auto acceleration = k.variable<Vector3>(0);
    k.serial_for(position, [&](const Index& j) {
      k.if_(j == i, [&] { k.continue_(); });
      const auto offset = position[j] - position[i];
      acceleration += mass[j] / pow(norm(offset), 3) * offset;
    });
    velocity[i] += dt * acceleration;
  });
  k.parallel_for(position, drift);
}

auto angular_momentum(ti::Builder& k, const ti::Buffer<const Vector3>& position,
                      const ti::Buffer<const Vector3>& velocity,
                      const ti::Buffer<const double>& mass) {
  auto total = k.variable<Vector3>(0);
  k.parallel_for(position,
                 [&](const Index& i) { total += mass[i] * cross(position[i], velocity[i]); });
  return total;
}

// Maxwell's rate for a ring of equal masses.
double ring_rate() {
  double pull = 1;
  for (int n = 1; n < planets; ++n) pull += planet_mass / (4 * std::sin(pi * n / planets));
  return std::sqrt(pull);
}

bool simulate(ti::Arch arch) {
  const ti::Jit jit(arch);
  const auto advance = jit.compile(ti::Kernel("step", step));
  const auto measure = jit.compile(ti::Kernel("angular_momentum", angular_momentum));

  // Each column is a body. The star is the last, and the ring is tilted.
  Eigen::Matrix3Xd position = Eigen::Matrix3Xd::Zero(3, planets + 1);
  Eigen::Matrix3Xd velocity = position;
  Eigen::VectorXd mass = Eigen::VectorXd::Constant(planets + 1, planet_mass);
  mass[planets] = 1;
  const Eigen::Vector3d east(1, 0, 0);
  const Eigen::Vector3d north(0, 0.8, 0.6);
  const double rate = ring_rate();
  for (int n = 0; n < planets; ++n) {
    const double angle = 2 * pi * n / planets;
    position.col(n) = std::cos(angle) * east + std::sin(angle) * north;
    velocity.col(n) = rate * (std::cos(angle) * north - std::sin(angle) * east);
  }

  const Eigen::Matrix3Xd start = position;
  const Eigen::Vector3d before = measure(position, velocity, mass);
  for (int n = 0; n < steps; ++n) advance(position, velocity, mass, pi / rate / steps);
  const Eigen::Vector3d after = measure(position, velocity, mass);

  // After half a turn, each planet is opposite its start.
  const double miss = (position + start).norm() / std::sqrt(planets);
  const double drift = (after - before).norm() / before.norm();
  std::printf("distance from the exact orbit: %.2e\n", miss);
  std::printf("change in angular momentum:    %.2e\n", drift);
  return miss < 5e-4 && drift < 1e-12;
}

}  // namespace

int main(int count, char** words) {
  const std::string_view backend = count > 1 ? words[1] : "cpu";
  if (count > 2 || (backend != "cpu" && backend != "cuda")) {
    std::fputs("usage: nbody [cpu|cuda]\n", stderr);
    return 2;
  }
  try {
    return simulate(backend == "cuda" ? ti::Arch::cuda : ti::Arch::x64) ? 0 : 1;
  } catch (const ti::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
