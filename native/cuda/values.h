// Reading JavaScript values, and handing out handles. Anything of the wrong type becomes a JavaScript error.

#pragma once

#include <napi.h>

#include <cmath>
#include <memory>
#include <stdexcept>
#include <string>
#include <typeinfo>
#include <vector>

namespace sinter {

inline int64_t Integer(double number) {
  if (!(std::abs(number) <= 0x1p53) || number != std::floor(number)) throw std::invalid_argument("expected an integer");
  return static_cast<int64_t>(number);
}

inline int64_t Integer(Napi::Value value) { return Integer(value.As<Napi::Number>().DoubleValue()); }

inline size_t Count(Napi::Value value) {
  int64_t integer = Integer(value);
  if (integer < 0) throw std::invalid_argument("expected zero or more");
  return integer;
}

inline bool Flag(Napi::Value value) { return value.As<Napi::Boolean>().Value(); }
inline std::string Text(Napi::Value value) { return value.As<Napi::String>().Utf8Value(); }
inline Napi::Value Field(Napi::Value object, const char* name) { return object.As<Napi::Object>().Get(name); }

template <typename Read>
auto ListOf(Napi::Value value, Read read) {
  auto array = value.As<Napi::Array>();
  std::vector<decltype(read(value))> items;
  for (uint32_t i = 0; i < array.Length(); ++i) items.push_back(read(array.Get(i)));
  return items;
}

inline std::vector<int64_t> Integers(Napi::Value value) {
  return ListOf(value, [](Napi::Value item) { return Integer(item); });
}

template <typename Item, typename Write>
Napi::Array ArrayOf(Napi::Env env, const std::vector<Item>& items, Write write) {
  auto array = Napi::Array::New(env, items.size());
  for (uint32_t i = 0; i < items.size(); ++i) array.Set(i, write(items[i]));
  return array;
}

template <typename Element>
struct Span {
  Element* data;
  size_t size;
};

// The elements of a typed array, valid until JavaScript next runs.
template <typename Element>
Span<Element> ElementsOf(Napi::Value value, napi_typedarray_type expected) {
  napi_typedarray_type type;
  size_t length = 0;
  void* data = nullptr;
  if (napi_get_typedarray_info(value.Env(), value, &type, &length, &data, nullptr, nullptr) != napi_ok ||
      type != expected) {
    throw std::invalid_argument("expected a typed array of another kind");
  }
  return {static_cast<Element*>(data), length};
}

inline Span<char> Bytes(Napi::Value value) { return ElementsOf<char>(value, napi_uint8_array); }

// An opaque JavaScript value that owns a `T` until it is collected or emptied.
template <typename T>
class Handle {
 public:
  static Napi::Value New(Napi::Env env, std::shared_ptr<T> object) {
    // This fails in a worker that is being terminated, and a lost object would keep all its GPU memory.
    auto slot = std::make_unique<std::shared_ptr<T>>(std::move(object));
    auto external =
        Napi::External<std::shared_ptr<T>>::New(env, slot.get(), [](Napi::Env, auto* owned) { delete owned; });
    slot.release();
    external.TypeTag(&Tag());
    return external;
  }

  static std::shared_ptr<T>& Get(Napi::Value value) {
    auto external = value.As<Napi::External<std::shared_ptr<T>>>();
    if (!value.IsExternal() || !external.CheckTypeTag(&Tag())) throw std::invalid_argument("expected another handle");
    if (!*external.Data()) throw std::invalid_argument("the handle has been released");
    return *external.Data();
  }

 private:
  static const napi_type_tag& Tag() {
    static const napi_type_tag tag{0x73696e746572, typeid(T).hash_code()};
    return tag;
  }
};

}  // namespace sinter
