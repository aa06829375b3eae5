#include "foveal/explain.h"

#include <algorithm>

#include "binding.h"

namespace foveal::python {
namespace {

/// A copy, as [height, width, channels].
nb::object pixels_of(const Image& image) {
  const auto [height, width] = image.size();
  const Index row = width * image.channels();
  auto* bytes = new std::uint8_t[height * row];
  const nb::capsule owner(bytes, [](void* kept) noexcept { delete[] static_cast<std::uint8_t*>(kept); });
  for (Index y = 0; y < height; ++y) std::ranges::copy(image.row(y), bytes + y * row);
  const std::size_t shape[]{static_cast<std::size_t>(height), static_cast<std::size_t>(width),
                            static_cast<std::size_t>(image.channels())};
  return nb::ndarray<nb::numpy, std::uint8_t>(bytes, 3, shape, owner).cast();
}

nb::object array_or_none(const Tensor& tensor) { return tensor.size() == 0 ? nb::none() : array_of(tensor); }

nb::dict explain(const Explainer& explainer, const nb::list& items, std::optional<Index> target,
                 bool attention) {
  const Input input = inputs_of(items).at(0);
  Image picture;
  const Explanation why = without_gil([&] {
    Explanation result = explainer(input, {.target = target, .attention = attention});
    picture = result.picture();
    return result;
  });
  nb::list predictions;
  for (const Prediction& prediction : why.predictions) predictions.append(tuple_of(prediction));
  nb::dict gates;
  for (const GateValues& gate : why.gates) gates[gate.layer.c_str()] = array_of(gate.values);

  nb::dict fields;
  fields["method"] = why.method;
  fields["target"] = why.target ? nb::object(tuple_of(*why.target)) : nb::none();
  fields["predictions"] = predictions;
  fields["map"] = array_or_none(why.map);
  fields["heads"] = array_or_none(why.heads);
  fields["attention"] = array_or_none(why.attention);
  fields["patches"] = array_or_none(why.patches);
  fields["norms"] = array_or_none(why.norms);
  fields["components"] = array_or_none(why.components);
  fields["gates"] = gates;
  fields["photo"] = pixels_of(why.photo);
  fields["picture"] = pixels_of(picture);
  fields["region"] = nb::make_tuple(why.region.top, why.region.left, why.region.height, why.region.width);
  return fields;
}

/// Gives the page, and the message of each picture that failed.
nb::tuple write_folder(const Explainer& explainer, const nb::list& items, const std::filesystem::path& folder,
                       std::optional<Index> target, bool overwrite) {
  const std::vector<Input> inputs = inputs_of(items);
  Follower follower;
  const std::filesystem::path page = without_gil([&] {
    return write_explanations(explainer, inputs, folder, {.target = target, .overwrite = overwrite},
                              [&](const Input& input, const auto&...) { follower.note(input); });
  });
  return nb::make_tuple(page, follower.skipped());
}

}  // namespace

void bind_explain(nb::module_& core) {
  nb::class_<Explainer>(core, "Explainer")
      .def(nb::init<const Model&>())
      .def("explain", explain, nb::arg(), nb::arg().none(), nb::arg())
      .def("write", write_folder, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("find_class",
           [](const Explainer& self, const std::string& name) { return find_class(self.model(), name); });
}

}  // namespace foveal::python
