#include "train/lbfgs.h"

#include <algorithm>
#include <array>
#include <deque>
#include <numeric>
#include <optional>
#include <utility>

namespace foveal {
namespace {

using Vector = std::vector<float>;

constexpr std::size_t kMemory = 10;
constexpr int kMostIterations = 2000;
constexpr int kMostHalvings = 20;

double dot(const Vector& a, const Vector& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

/// y += scale × x.
void add(Vector& y, double scale, const Vector& x) {
  std::ranges::transform(y, x, y.begin(),
                         [factor = static_cast<float>(scale)](float a, float b) { return a + factor * b; });
}

Vector difference(Vector a, const Vector& b) {
  add(a, -1, b);
  return a;
}

struct Position {
  Vector point;
  Vector gradient;
  double value = 0;
};

Position position_at(const ConvexProblem& problem, Vector point) {
  Vector gradient(point.size());
  const double value = problem.evaluate(point, gradient);
  return {std::move(point), std::move(gradient), value};
}

/// The inverse Hessian, as the last few moves imply it (Nocedal and Wright, algorithm 7.4).
class Curvature {
 public:
  void learn(const Position& from, const Position& to) {
    Move move{difference(to.point, from.point), difference(to.gradient, from.gradient)};
    move.product = dot(move.step, move.change);
    if (move.product <= 0) return;  // Only rounding can do that to a convex function.
    scale_ = move.product / dot(move.change, move.change);
    moves_.push_back(std::move(move));
    if (moves_.size() > kMemory) moves_.pop_front();
  }

  Vector descent(const Vector& gradient) const {
    Vector rest = gradient;
    std::array<double, kMemory> shares{};
    for (std::size_t i = moves_.size(); i-- > 0;) {
      shares[i] = dot(moves_[i].step, rest) / moves_[i].product;
      add(rest, -shares[i], moves_[i].change);
    }
    Vector direction(rest.size());
    add(direction, -scale_, rest);
    for (std::size_t i = 0; i < moves_.size(); ++i)
      add(direction, -shares[i] - dot(moves_[i].change, direction) / moves_[i].product, moves_[i].step);
    return direction;
  }

 private:
  struct Move {
    Vector step;
    /// Of the gradient.
    Vector change;
    double product = 0;
  };

  std::deque<Move> moves_;
  double scale_ = 1;
};

/// A lower position along the direction, if there is one.
std::optional<Position> search(const ConvexProblem& problem, const Position& start, const Vector& direction) {
  const double slope = dot(start.gradient, direction);
  double length = 1;
  for (int i = 0; i < kMostHalvings && slope < 0; ++i, length /= 2) {
    Vector point = start.point;
    add(point, length, direction);
    if (point == start.point) break;
    Position end = position_at(problem, std::move(point));
    // A convex function that still falls has fallen, which shows even where rounding hides it in the values.
    if (end.value <= start.value + 1e-4 * length * slope || dot(end.gradient, direction) <= 0) return end;
  }
  return {};
}

}  // namespace

void minimize(const ConvexProblem& problem, std::vector<float>& point, double tolerance) {
  Position here = position_at(problem, point);
  Curvature curvature;
  for (int i = 0; i < kMostIterations; ++i) {
    if (dot(here.gradient, here.gradient) <= 2 * problem.curvature * tolerance * here.value) break;
    std::optional<Position> next = search(problem, here, curvature.descent(here.gradient));
    if (!next) break;
    curvature.learn(here, *next);
    here = std::move(*next);
  }
  point = std::move(here.point);
}

}  // namespace foveal
