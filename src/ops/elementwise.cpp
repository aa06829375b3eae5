#include <algorithm>

#include "core/check.h"
#include "ops/gradient.h"

namespace foveal {
namespace {

Value arithmetic(op::Arithmetic::Kind kind, char symbol, Value a, Value b) {
  Shape shape = (a.rank() >= b.rank() ? a : b).shape();
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const Index left = a.size(-back);
    const Index right = b.size(-back);
    if (left != right && left != 1 && right != 1) {
      fail("the shapes in {} {} {} do not broadcast", to_string(a.shape()), symbol, to_string(b.shape()));
    }
    shape[shape.size() - back] = std::max(left, right);
  }
  return emit(op::Arithmetic{kind}, {a, b}, shape);
}

}  // namespace

Value Value::apply(Function function) const {
  return function == Function::identity ? *this : emit(op::Unary{function}, {*this}, shape());
}

Value operator+(Value a, Value b) { return arithmetic(op::Arithmetic::add, '+', a, b); }
Value operator-(Value a, Value b) { return arithmetic(op::Arithmetic::subtract, '-', a, b); }
Value operator*(Value a, Value b) { return arithmetic(op::Arithmetic::multiply, '*', a, b); }
Value operator/(Value a, Value b) { return arithmetic(op::Arithmetic::divide, '/', a, b); }

void backward(const op::Unary& op, const Backward& b) {
  // Relu's result tells as much as its input, which then need not be kept, or even stored.
  const Value x = op.function == Function::relu ? b.y() : b.input(0);
  b.give(0, emit(op::UnaryGradient{op.function}, {b.compact_dy(), x}, x.shape()));
}

void backward(const op::Arithmetic& op, const Backward& b) {
  const Value dy = b.compact_dy();
  switch (op.kind) {
    case op::Arithmetic::add:
    case op::Arithmetic::subtract:
      b.give_unbroadcast(0, dy);
      return b.give_unbroadcast(1, op.kind == op::Arithmetic::add ? dy : dy * -1);
    case op::Arithmetic::multiply:
      b.give_unbroadcast(0, dy * b.input(1));
      return b.give_unbroadcast(1, dy * b.input(0));
    case op::Arithmetic::divide:
      b.give_unbroadcast(0, dy / b.input(1));
      return b.give_unbroadcast(1, dy / b.input(1) * b.y() * -1);
    case op::Arithmetic::multiply_add: fail("a gradient was asked for after fusion");
  }
}

}  // namespace foveal
