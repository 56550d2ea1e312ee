// Memory of JavaScript's that another thread uses.

#pragma once

#include <napi.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "platform.h"

namespace sinter {

// The bytes of a typed array that the caller keeps alive. They stay valid while this lives, even if it is transferred.
struct Borrowed {
  char* data = nullptr;
  size_t size = 0;
  std::shared_ptr<void> owner;
};

// v8::ArrayBuffer::GetBackingStore, whose `this` is the napi_value. Node-API has no way to share a buffer's memory: a
// reference keeps only the object, which a transfer empties.
using GetBackingStore = std::shared_ptr<void> (*)(napi_value);

// Null unless the engine is V8 and its shared_ptr is libstdc++'s, as the name of ArrayBuffer::New shows.
inline GetBackingStore FindGetBackingStore() {
#ifdef __GLIBCXX__
  if (platform::SymbolInProcess("_ZN2v811ArrayBuffer3NewEPNS_7IsolateESt10shared_ptrINS_12BackingStoreEE")) {
    return reinterpret_cast<GetBackingStore>(platform::SymbolInProcess("_ZN2v811ArrayBuffer15GetBackingStoreEv"));
  }
#endif
  return nullptr;
}

// Shares the array's memory. That cannot be done on Windows, on another engine, or for a buffer that can shrink: then
// it gives a copy, or without `may_copy` no bytes.
inline Borrowed Borrow(Napi::Value array, bool may_copy = true) {
  static const GetBackingStore get_backing_store = FindGetBackingStore();
  // The C function, because ArrayBuffer::Data refuses a SharedArrayBuffer.
  void* address = nullptr;
  napi_value handle = nullptr;
  napi_status status = napi_get_typedarray_info(array.Env(), array, nullptr, nullptr, &address, &handle, nullptr);
  NAPI_THROW_IF_FAILED(array.Env(), status);
  char* data = static_cast<char*>(address);
  size_t size = array.As<Napi::TypedArray>().ByteLength();
  Napi::Object buffer(array.Env(), handle);
  // Shared memory can be neither transferred nor shrunk, so the caller's reference to the array is enough.
  if (!buffer.IsArrayBuffer()) return {data, size, nullptr};
  if (get_backing_store && !buffer.Get("resizable").ToBoolean()) return {data, size, get_backing_store(handle)};
  if (!may_copy) return {};
  auto copy = std::make_shared<std::vector<char>>(data, data + size);
  return {copy->data(), size, copy};
}

}  // namespace sinter
