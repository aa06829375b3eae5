#include <algorithm>

#include "core/check.h"
#include "graph/trace.h"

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

}  // namespace foveal
