#include "taichi_lite/runtime/module/c_api.h"

#include <array>
#include <cstdio>
#include <map>
#include <new>
#include <string>
#include <vector>

#include "taichi_lite/runtime/module/module.h"
#include "taichi_lite/runtime/module/view_checks.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct taichi_lite_module {
  taichi_lite::aot::Module module;
  std::map<const taichi_lite::FieldView*, std::vector<std::int64_t>> field_shapes;
};

namespace {

using taichi_lite::concatenate;
using taichi_lite::Error;
using taichi_lite::ErrorKind;
using taichi_lite::aot::View;

// Of fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 4096> last_error;

taichi_lite_status fail(taichi_lite_status status, const std::exception& error) {
  std::snprintf(last_error.data(), last_error.size(), "%s", error.what());
  return status;
}

taichi_lite_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::assertion: return TAICHI_LITE_ASSERTION_FAILED;
    case ErrorKind::out_of_memory: return TAICHI_LITE_OUT_OF_MEMORY;
    case ErrorKind::limit:
    case ErrorKind::device: return TAICHI_LITE_DEVICE_FAILED;
    default: return TAICHI_LITE_BAD_ARGUMENT;
  }
}

taichi_lite_status guarded(const auto& body) {
  try {
    body();
    return TAICHI_LITE_OK;
  } catch (const taichi_lite::aot::ModuleError& error) {
    return fail(TAICHI_LITE_BAD_MODULE, error);
  } catch (const Error& error) {
    return fail(status_of(error.kind()), error);
  } catch (const std::bad_alloc& error) {
    return fail(TAICHI_LITE_OUT_OF_MEMORY, error);
  } catch (const std::exception& error) {
    return fail(TAICHI_LITE_INTERNAL_ERROR, error);
  }
}

template <typename T>
T* given(T* pointer, const char* what) {
  if (pointer == nullptr) throw Error(ErrorKind::argument, concatenate(what, " cannot be null"));
  return pointer;
}

View convert(const taichi_lite_view& source) {
  if (source.dtype < 0 || source.dtype >= std::ssize(taichi_lite::all_dtypes)) {
    throw Error(ErrorKind::argument, concatenate("there is no dtype ", source.dtype));
  }
  if (source.rank < 0) {
    throw Error(ErrorKind::argument, concatenate("a view cannot have rank ", source.rank));
  }
  if ((source.flags & ~std::uint32_t{TAICHI_LITE_READ_ONLY | TAICHI_LITE_ON_DEVICE}) != 0) {
    throw Error(ErrorKind::argument, concatenate("a view cannot have the flags ", source.flags));
  }
  const auto rank = static_cast<std::size_t>(source.rank);
  View view(static_cast<taichi_lite::DType>(source.dtype), source.data,
            {rank > 0 ? given(source.extents, "the extents") : nullptr, rank},
            {source.strides, source.strides == nullptr ? 0 : rank});
  view.read_only = (source.flags & TAICHI_LITE_READ_ONLY) != 0;
  view.on_device = (source.flags & TAICHI_LITE_ON_DEVICE) != 0;
  return view;
}

std::vector<View> convert(const taichi_lite_view* sources, std::size_t count, const char* what) {
  std::vector<View> views;
  views.reserve(count);
  while (views.size() < count) views.push_back(convert(given(sources, what)[views.size()]));
  return views;
}

const taichi_lite::aot::Module& module_of(const taichi_lite_module* loaded) {
  return given(loaded, "the module")->module;
}

const char* name_at(const std::vector<std::string>& names, std::size_t index) {
  return index < names.size() ? names[index].c_str() : nullptr;
}

}  // namespace

const char* taichi_lite_last_error() { return last_error.data(); }

taichi_lite_status taichi_lite_load(const char* directory, taichi_lite_module** loaded) {
  return guarded([&] {
    *given(loaded, "the place for the module") = nullptr;
    taichi_lite_module made{taichi_lite::aot::Module::load(given(directory, "the directory"))};
    for (const std::string& name : made.module.field_names()) {
      const taichi_lite::FieldView& field = made.module.field(name);
      made.field_shapes[&field] = taichi_lite::aot::full_shape(field);
    }
    *loaded = new taichi_lite_module(std::move(made));
  });
}

void taichi_lite_unload(taichi_lite_module* loaded) { delete loaded; }

const char* taichi_lite_kernel_name(const taichi_lite_module* loaded, size_t index) {
  return loaded == nullptr ? nullptr : name_at(loaded->module.kernel_names(), index);
}

const char* taichi_lite_graph_name(const taichi_lite_module* loaded, size_t index) {
  return loaded == nullptr ? nullptr : name_at(loaded->module.graph_names(), index);
}

const char* taichi_lite_field_name(const taichi_lite_module* loaded, size_t index) {
  return loaded == nullptr ? nullptr : name_at(loaded->module.field_names(), index);
}

taichi_lite_status taichi_lite_call(const taichi_lite_module* loaded, const char* kernel,
                                    const taichi_lite_view* arguments, size_t argument_count,
                                    const taichi_lite_view* results, size_t result_count) {
  return guarded([&] {
    module_of(loaded)
        .kernel(given(kernel, "the kernel's name"))
        .call(convert(arguments, argument_count, "the arguments"),
              convert(results, result_count, "the results"));
  });
}

taichi_lite_status taichi_lite_run_graph(const taichi_lite_module* loaded, const char* graph,
                                         const char* const* names,
                                         const taichi_lite_view* arguments, size_t argument_count) {
  return guarded([&] {
    std::vector<taichi_lite::aot::NamedView> named;
    for (const View& view : convert(arguments, argument_count, "the arguments")) {
      named.push_back({given(given(names, "the names")[named.size()], "a name"), view});
    }
    module_of(loaded).graph(given(graph, "the graph's name")).run(named);
  });
}

taichi_lite_status taichi_lite_synchronize(const taichi_lite_module* loaded) {
  return guarded([&] { module_of(loaded).device()->synchronize(); });
}

taichi_lite_status taichi_lite_describe_field(const taichi_lite_module* loaded, const char* field,
                                              taichi_lite_view* description) {
  return guarded([&] {
    const taichi_lite::FieldView& view = module_of(loaded).field(given(field, "the field's name"));
    const std::vector<std::int64_t>& shape = loaded->field_shapes.at(&view);
    *given(description, "the description") = {.dtype = static_cast<std::int32_t>(view.dtype),
                                              .rank = static_cast<std::int32_t>(shape.size()),
                                              .extents = shape.data()};
  });
}

taichi_lite_status taichi_lite_read_field(const taichi_lite_module* loaded, const char* field,
                                          const taichi_lite_view* destination) {
  return guarded([&] {
    module_of(loaded).read_field(given(field, "the field's name"),
                                 convert(*given(destination, "the destination")));
  });
}

taichi_lite_status taichi_lite_write_field(const taichi_lite_module* loaded, const char* field,
                                           const taichi_lite_view* source) {
  return guarded([&] {
    module_of(loaded).write_field(given(field, "the field's name"),
                                  convert(*given(source, "the source")));
  });
}

taichi_lite_status taichi_lite_deactivate_all(const taichi_lite_module* loaded, const char* field) {
  return guarded([&] {
    if (field == nullptr) return module_of(loaded).deactivate_all();
    module_of(loaded).deactivate_all(field);
  });
}
