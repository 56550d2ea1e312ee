#include "bindings.h"
#include "descriptions.h"
#include "sequence.h"

namespace sinter {
namespace {

struct Listed {
  std::shared_ptr<Choices> choices;
  std::vector<Choices::Entry> entries;
};

Napi::Value WriteListed(Napi::Env env, const Listed& listed) {
  auto result = Napi::Object::New(env);
  result["handle"] = Handle<Choices>::New(env, listed.choices);
  result["refusal"] = listed.choices->Refusal();
  result["list"] = ArrayOf(env, listed.entries, [&](const Choices::Entry& entry) {
    auto choice = Napi::Object::New(env);
    choice["name"] = entry.name;
    choice["notes"] = ArrayOf(env, entry.notes, [](const std::string& note) { return note; });
    return choice;
  });
  return result;
}

template <typename Description, typename Plan>
Napi::Value StartPlanning(Call call, Description description, Plan plan) {
  auto work = [context = Handle<Gpu>::Get(call[0])->context, description, plan](const Job&) {
    context->Enter();
    auto choices = DisposedLater(context, plan(context, description));
    return Listed{choices, choices->List()};
  };
  return StartJob(call, work, WriteListed);
}

}  // namespace

void ExportPlans(Napi::Object exports) {
  Export(exports, "avoidMatmulAlgorithms",
         [](Call call) { Handle<Gpu>::Get(call[0])->context->AvoidAlgorithms(Integers(call[1])); });
  Export(exports, "planMatmul", [](Call call) { return StartPlanning(call, ReadMatmul(call[1]), PlanMatmul); });
  Export(exports, "planCudnnGraph",
         [](Call call) { return StartPlanning(call, ReadCudnnGraph(call[1]), PlanCudnnGraph); });
  Export(exports, "planLayer", [](Call call) {
    return StartGpuJob<Task>(call, [layer = ReadLayer(call[1])](auto context, const Job& job) {
      auto task = PlanLayer(context, layer);
      Preload(*context, *task, job);
      return task;
    });
  });
  Export(exports, "buildChoice", [](Call call) {
    auto build = [choices = Handle<Choices>::Get(call[1]), index = Count(call[2])](auto context, const Job& job) {
      std::shared_ptr<Task> task = choices->Build(index);
      if (task) Preload(*context, *task, job);
      return task;
    };
    return StartGpuJob<Task>(call, build);
  });
  Export(exports, "workspaceOf", [](Call call) { return Number(call, Handle<Task>::Get(call[0])->workspace()); });
}

}  // namespace sinter
