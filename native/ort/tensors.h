#pragma once

#include <napi.h>
#include <onnxruntime_cxx_api.h>

#include "../common/borrowed.h"
#include "bridge.h"
#include "client.h"

// A tensor crosses to and from JavaScript as {type, shape} with one of `token`, `data` and `strings`.
namespace sinter::ort {

// The provider's memory. Its addresses encode tokens, and fault if they are dereferenced.
const OrtMemoryInfo* DeviceMemory();
const OrtMemoryInfo* HostMemory();

bool IsDevice(const OrtMemoryDevice* device);
bool OnDevice(const OrtValue* tensor);

void* AddressOf(Token token);
Token TokenAt(const void* address);

// Host data is lent if `loans` is given, and copied otherwise. A value that is not a tensor gives an empty object.
Napi::Object DescribeTensor(Napi::Env env, const OrtValue* tensor, Loans* loans);

// A tensor with `data` points into `borrowed`.
Ort::Value ReadTensor(Napi::Object description, Borrowed& borrowed);

}  // namespace sinter::ort
