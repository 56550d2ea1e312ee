#include "tensors.h"

#include <cstring>
#include <stdexcept>

#include "arrays.h"
#include "provider.h"

namespace sinter::ort {
namespace {

constexpr uintptr_t kUnmappable = uintptr_t{1} << 62;

// Tokens lie this many bits apart, so that an offset into one is not mistaken for another.
constexpr int kTokenShift = 20;

Napi::Array DescribeStrings(Napi::Env env, Ort::ConstValue tensor) {
  auto strings = Napi::Array::New(env);
  size_t count = tensor.GetTensorTypeAndShapeInfo().GetElementCount();
  for (uint32_t index = 0; index < count; ++index) strings.Set(index, tensor.GetStringTensorElement(index));
  return strings;
}

Napi::ArrayBuffer CopyBytes(Napi::Env env, const void* bytes, size_t size) {
  auto copy = Napi::ArrayBuffer::New(env, size);
  if (size > 0) std::memcpy(copy.Data(), bytes, size);
  return copy;
}

Ort::Value ReadStrings(const std::vector<int64_t>& shape, Napi::Value array) {
  auto tensor = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(),
                                         ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  size_t index = 0;
  for (const std::string& text : FromArray(array, ReadString)) {
    std::memcpy(tensor.GetResizedStringTensorElementBuffer(index++, text.size()), text.data(), text.size());
  }
  return tensor;
}

}  // namespace

// Neither is ever destroyed: ONNX Runtime may still use them while static destructors run.
const OrtMemoryInfo* DeviceMemory() {
  static const OrtMemoryInfo* info = Ort::MemoryInfo(kVendor, OrtMemoryInfoDeviceType_GPU, kVendorId, 0,
                                                     OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator)
                                         .release();
  return info;
}

const OrtMemoryInfo* HostMemory() {
  static const OrtMemoryInfo* info = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault).release();
  return info;
}

bool IsDevice(const OrtMemoryDevice* device) {
  const OrtEpApi& api = Ort::GetEpApi();
  return api.MemoryDevice_AreEqual(device, api.MemoryInfo_GetMemoryDevice(DeviceMemory()));
}

bool OnDevice(const OrtValue* tensor) { return IsDevice(Ort::GetEpApi().Value_GetMemoryDevice(tensor)); }

void* AddressOf(Token token) {
  return token == 0 ? nullptr : reinterpret_cast<void*>(kUnmappable | static_cast<uintptr_t>(token) << kTokenShift);
}

Token TokenAt(const void* address) {
  Token token = (reinterpret_cast<uintptr_t>(address) & ~kUnmappable) >> kTokenShift;
  if (AddressOf(token) != address) throw std::runtime_error("ONNX Runtime made an offset into a device tensor");
  return token;
}

Napi::Object DescribeTensor(Napi::Env env, const OrtValue* value, Loans* loans) {
  Ort::ConstValue tensor(value);
  auto result = Napi::Object::New(env);
  if (!tensor.HasValue() || !tensor.IsTensor()) return result;
  auto info = tensor.GetTensorTypeAndShapeInfo();
  result["type"] = static_cast<int>(info.GetElementType());
  result["shape"] = ToArray(env, info.GetShape());
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    result["strings"] = DescribeStrings(env, tensor);
  } else if (OnDevice(tensor)) {
    result["token"] = TokenAt(tensor.GetTensorRawData());
  } else {
    const void* bytes = tensor.GetTensorRawData();
    size_t size = tensor.GetTensorSizeInBytes();
    result["data"] = loans ? loans->Lend(env, bytes, size) : CopyBytes(env, bytes, size);
  }
  return result;
}

Ort::Value ReadTensor(Napi::Object description, Borrowed& borrowed) {
  auto type = static_cast<ONNXTensorElementDataType>(ReadInteger(description["type"]));
  auto shape = ReadIntegers(description["shape"]);
  if (description.Has("strings")) return ReadStrings(shape, description["strings"]);
  if (description.Has("token")) {
    // The length serves only to check the shape against a buffer, and there is none.
    return Ort::Value::CreateTensor(DeviceMemory(), AddressOf(ReadInteger(description["token"])), SIZE_MAX,
                                    shape.data(), shape.size(), type);
  }
  borrowed = Borrow(description["data"]);
  return Ort::Value::CreateTensor(HostMemory(), borrowed.data, borrowed.size, shape.data(), shape.size(), type);
}

}  // namespace sinter::ort
