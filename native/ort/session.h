#pragma once

#include <napi.h>
#include <onnxruntime_cxx_api.h>

#include <memory>

#include "bridge.h"
#include "client.h"
#include "factory.h"

namespace sinter::ort {

// What the addon keeps for each Node environment.
struct Instance {
  Host& host;
  std::shared_ptr<Bridge> bridge;

  static Instance& Of(Napi::Env env);
};

// An ONNX Runtime session with Sinter as its first provider. Its methods are described in native/src/ort.ts.
class Session : public Napi::ObjectWrap<Session> {
 public:
  static Napi::Function Class(Napi::Env env);
  explicit Session(const Napi::CallbackInfo& args);

 private:
  void Load(const Napi::CallbackInfo& args);
  void Run(const Napi::CallbackInfo& args);
  Napi::Value TakeMoves(const Napi::CallbackInfo& args);
  void EndProfiling(const Napi::CallbackInfo& args);
  void Release(const Napi::CallbackInfo& args);
  std::shared_ptr<Ort::Session> Loaded() const;

  std::shared_ptr<Client> client_;
  // Each job holds a reference of its own, so a session may be released while jobs run.
  std::shared_ptr<Ort::Session> session_;
  bool load_started_ = false;
};

}  // namespace sinter::ort
