#pragma once

#include <napi.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace sinter::ort {

template <typename Items, typename Convert>
Napi::Array ToArray(Napi::Env env, const Items& items, Convert convert) {
  auto array = Napi::Array::New(env);
  uint32_t index = 0;
  for (const auto& item : items) array.Set(index++, convert(item));
  return array;
}

template <typename Item>
Napi::Array ToArray(Napi::Env env, const std::vector<Item>& items) {
  return ToArray(env, items, [](const Item& item) { return item; });
}

template <typename Convert>
auto FromArray(Napi::Value value, Convert convert) {
  auto array = value.As<Napi::Array>();
  std::vector<decltype(convert(value))> items;
  for (uint32_t index = 0, length = array.Length(); index < length; ++index) {
    Napi::Value item = array.Get(index);
    // An array of holes takes no memory, however long it says that it is.
    if (item.IsUndefined()) throw std::runtime_error("an array lacks one of its items");
    items.push_back(convert(item));
  }
  return items;
}

inline int64_t ReadInteger(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }

inline std::string ReadString(Napi::Value value) { return value.As<Napi::String>().Utf8Value(); }

inline std::vector<int64_t> ReadIntegers(Napi::Value value) { return FromArray(value, ReadInteger); }

}  // namespace sinter::ort
