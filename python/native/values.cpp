// Parameters, and the operations that a forward function traces.

#include "binding.h"
#include "foveal/value.h"
#include "graph/trace.h"

namespace foveal::python {
namespace {

void bind_parameter(nb::module_& core) {
  nb::class_<Parameter>(core, "Parameter")
      .def("__init__", [](Parameter* self, const Floats& values) { new (self) Parameter(view_of(values)); })
      .def("shape", &Parameter::shape)
      .def("values", [](const Parameter& parameter) { return array_of(parameter.values()); })
      .def("read", [](const Parameter& parameter) { return Value(parameter); });
  core.def("manual_seed", manual_seed);
}

}  // namespace

void bind_values(nb::module_& core) {
  nb::enum_<Function>(core, "Function")
      .value("relu", Function::relu)
      .value("gelu", Function::gelu)
      .value("silu", Function::silu)
      .value("sigmoid", Function::sigmoid)
      .value("tanh", Function::tanh)
      .value("softplus", Function::softplus)
      .value("sqrt", Function::sqrt)
      .value("abs", Function::abs)
      .value("square", Function::square);
  nb::class_<Value>(core, "Value")
      .def("shape", &Value::shape)
      .def("reshape", &Value::reshape)
      .def("permute", &Value::permute)
      .def("slice", &Value::slice)
      .def("select", &Value::select)
      .def("broadcast_to", &Value::broadcast_to)
      .def("sum", &Value::sum)
      .def("mean", &Value::mean)
      .def("softmax", &Value::softmax)
      .def("log_softmax", &Value::log_softmax)
      .def("apply", &Value::apply)
      .def("dropout", dropout)
      .def("drop_path", drop_path)
      .def("add", [](Value a, Value b) { return a + b; })
      .def("subtract", [](Value a, Value b) { return a - b; })
      .def("multiply", [](Value a, Value b) { return a * b; })
      .def("divide", [](Value a, Value b) { return a / b; });
  core.def("constant", [](const Floats& values) { return literal(view_of(values)); });
  core.def("concat", concat);
  core.def("linear", linear, nb::arg(), nb::arg(), nb::arg().none());
  core.def("attention", attention);
  bind_parameter(core);
}

}  // namespace foveal::python
