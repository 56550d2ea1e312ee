#include "session.h"

#include <stdexcept>

#include "arrays.h"
#include "graphs.h"
#include "options.h"
#include "tensors.h"

namespace sinter::ort {
namespace {

template <typename TypeOf>
Napi::Array DescribePorts(Napi::Env env, const std::vector<std::string>& names, TypeOf type_of) {
  size_t index = 0;
  return ToArray(env, names, [&](const std::string& name) {
    auto entry = Napi::Object::New(env);
    entry["name"] = name;
    DescribeType(entry, type_of(index++).GetConst());
    return entry;
  });
}

Napi::Array DescribePlacements(Napi::Env env, const Ort::Session& session) {
  auto placements = Napi::Array::New(env);
  for (auto subgraph : session.GetEpGraphAssignmentInfo()) {
    for (auto node : subgraph.GetNodes()) {
      auto entry = Napi::Object::New(env);
      entry["name"] = node.GetName();
      entry["op"] = node.GetOperatorType();
      entry["provider"] = subgraph.GetEpName();
      placements.Set(placements.Length(), entry);
    }
  }
  return placements;
}

Napi::Object DescribeSession(Napi::Env env, const Ort::Session& session) {
  auto result = Napi::Object::New(env);
  result["inputs"] = DescribePorts(env, session.GetInputNames(), [&](size_t i) { return session.GetInputTypeInfo(i); });
  result["outputs"] =
      DescribePorts(env, session.GetOutputNames(), [&](size_t i) { return session.GetOutputTypeInfo(i); });
  result["placements"] = DescribePlacements(env, session);
  return result;
}

struct Feed {
  std::string name;
  Borrowed memory;
  Ort::Value tensor;
};

struct Fetch {
  std::string name;
  const OrtMemoryInfo* memory;
};

Feed ReadFeed(Napi::Value value) {
  auto feed = value.As<Napi::Object>();
  Borrowed memory;
  Ort::Value tensor = ReadTensor(feed["tensor"].AsValue().As<Napi::Object>(), memory);
  return {ReadString(feed["name"]), std::move(memory), std::move(tensor)};
}

Fetch ReadFetch(Napi::Value value) {
  auto fetch = value.As<Napi::Object>();
  return {ReadString(fetch["name"]), fetch.Get("onDevice").As<Napi::Boolean>() ? DeviceMemory() : HostMemory()};
}

// Members are destroyed in reverse order, and a tensor's allocator needs its session.
struct Outputs {
  std::shared_ptr<Ort::Session> session;
  // An output may be one of them.
  std::shared_ptr<std::vector<Feed>> feeds;
  std::vector<Ort::Value> values;
};

}  // namespace

Instance& Instance::Of(Napi::Env env) {
  auto* instance = env.GetInstanceData<Instance>();
  if (!instance) throw std::runtime_error("the addon has not been opened");
  return *instance;
}

Napi::Function Session::Class(Napi::Env env) {
  return DefineClass(env, "Session",
                     {
                         InstanceMethod<&Session::Load>("load"),
                         InstanceMethod<&Session::Run>("run"),
                         InstanceMethod<&Session::TakeMoves>("takeMoves"),
                         InstanceMethod<&Session::EndProfiling>("endProfiling"),
                         InstanceMethod<&Session::Release>("release"),
                     });
}

Session::Session(const Napi::CallbackInfo& args)
    : ObjectWrap(args),
      client_(std::make_shared<Client>(Instance::Of(args.Env()).bridge, args[0].As<Napi::Number>())),
      session_(std::make_shared<Ort::Session>(nullptr)) {}

std::shared_ptr<Ort::Session> Session::Loaded() const {
  if (!session_) throw std::runtime_error("the session has been released");
  if (!*session_) throw std::runtime_error("the session has no model");
  return session_;
}

void Session::Load(const Napi::CallbackInfo& args) {
  Instance& instance = Instance::Of(args.Env());
  Host& host = instance.host;
  bool is_path = args[1].IsString();
  platform::Path path = platform::PathOf(is_path ? ReadString(args[1]) : "");
  Borrowed model = is_path ? Borrowed{} : Borrow(args[1]);
  std::vector<Borrowed> files;
  auto options = std::make_shared<Ort::SessionOptions>(ReadSessionOptions(args[2].As<Napi::Object>(), files));
  options->AddConfigEntry("session.record_ep_graph_assignment_info", "1");
  options->AppendExecutionProvider_V2(host.env, {host.device}, Ort::KeyValuePairs());

  if (!session_ || load_started_) throw std::runtime_error("a session takes one model, before it is released");
  auto work = [=, &host, files = std::move(files), client = client_, session = session_]() -> Bridge::Outcome {
    CreatingFor creating(client);
    *session = is_path ? Ort::Session(host.env, path.c_str(), *options)
                       : Ort::Session(host.env, model.data, model.size, *options);
    if (client->claim_failure) throw std::runtime_error(*client->claim_failure);
    return [session](Napi::Env env) { return DescribeSession(env, *session); };
  };
  instance.bridge->Start(args.Env(), args[0].As<Napi::Number>(), work);
  load_started_ = true;
}

void Session::Run(const Napi::CallbackInfo& args) {
  auto feeds = std::make_shared<std::vector<Feed>>(FromArray(args[1], ReadFeed));
  auto fetches = FromArray(args[2], ReadFetch);
  auto options = std::make_shared<Ort::RunOptions>(ReadRunOptions(args[3].As<Napi::Object>()));

  auto work = [=, session = Loaded()]() -> Bridge::Outcome {
    Ort::IoBinding binding(*session);
    for (const Feed& feed : *feeds) binding.BindInput(feed.name.c_str(), feed.tensor);
    for (const Fetch& fetch : fetches) binding.BindOutput(fetch.name.c_str(), fetch.memory);
    session->Run(*options, binding);
    auto outputs = std::make_shared<Outputs>(Outputs{session, feeds, binding.GetOutputValues()});
    return [outputs](Napi::Env env) {
      return ToArray(env, outputs->values,
                     [&](const Ort::Value& value) { return DescribeTensor(env, value, nullptr); });
    };
  };
  auto cancel = [options] { options->SetTerminate(); };
  Instance::Of(args.Env()).bridge->Start(args.Env(), args[0].As<Napi::Number>(), work, cancel);
}

Napi::Value Session::TakeMoves(const Napi::CallbackInfo& args) { return ToArray(args.Env(), client_->TakeMoves()); }

void Session::EndProfiling(const Napi::CallbackInfo&) {
  Loaded()->EndProfilingAllocated(Ort::AllocatorWithDefaultOptions());
}

void Session::Release(const Napi::CallbackInfo&) { session_.reset(); }

}  // namespace sinter::ort
