#include "binding.h"
#include "foveal/options.h"

namespace foveal::python {
namespace {

void raise_in_python(const Error& thrown) {
  try {
    const nb::object error = exception_of(code_of(thrown), thrown.what());
    PyErr_SetObject(error.type().ptr(), error.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise_in_python(error);
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code().value(), text_of(error.what())).ptr());
  }
}

void bind_options(nb::module_& core) {
  nb::class_<Options>(core, "Options")
      .def("__init__", [](Options* self, int precision, int threads, const std::string& device) {
        new (self) Options{
            .precision = precision,
            .threads = threads,
            .device = choose<Device>("device", device, {{"cpu", Device::cpu}, {"cuda", Device::cuda}})};
      });
}

}  // namespace

nb::str text_of(const std::string& bytes) {
  PyObject* text = PyUnicode_DecodeFSDefaultAndSize(bytes.data(), std::ssize(bytes));
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

std::string bytes_of(nb::handle text) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(text.ptr(), static_cast<void*>(&bytes)) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(bytes).c_str();
}

nb::object exception_of(std::errc code, const std::string& message) {
  return nb::module_::import_("foveal._errors")
      .attr("exception_for")(static_cast<int>(code), text_of(message));
}

void Signals::poll() {
  if (std::this_thread::get_id() != caller_ || Clock::now() < due_) return;
  const AcquiredGil gil;
  due_ = Clock::now() + kInterval;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void Follower::note(const Input& input) {
  if (!input.error.empty()) skipped_.push_back(input.error);
  signals_.poll();
}

nb::list Follower::skipped() const {
  nb::list messages;
  for (const std::string& message : skipped_) messages.append(text_of(message));
  return messages;
}

DownloadProgress announce_downloads(nb::handle say) {
  return [say, announced = std::make_shared<std::string>()](const Download& download) {
    constexpr std::int64_t kMegabyte = 1'000'000;
    if (download.size < kMegabyte || std::exchange(*announced, download.file) == download.file) return;
    const AcquiredGil gil;
    say(text_of(fmt::format("Downloading {} of {} ({} MB).", download.file, download.model,
                            download.size / kMegabyte)));
  };
}

}  // namespace foveal::python

NB_MODULE(_core, core) {
  using namespace foveal::python;
  // Objects that a daemon thread or a cycle still holds at exit are no fault of the user's.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  core.attr("version") = FOVEAL_VERSION;
  bind_options(core);
  bind_values(core);
  bind_layers(core);
  bind_model(core);
  bind_explain(core);
  bind_training(core);
}
