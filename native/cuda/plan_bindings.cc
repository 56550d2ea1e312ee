#include "bindings.h"
#include "descriptions.h"

namespace sinter {

void ExportPlans(Napi::Object exports) {
  Export(exports, "planMatmul", [](Call call) {
    return Handle<Choices>::New(call.Env(), PlanMatmul(Entered(call).context, ReadMatmul(call[1])));
  });
  Export(exports, "planCudnnGraph", [](Call call) {
    return Handle<Choices>::New(call.Env(), PlanCudnnGraph(Entered(call).context, ReadCudnnGraph(call[1])));
  });
  Export(exports, "planLayer",
         [](Call call) { return Handle<Task>::New(call.Env(), ReadAndPlanLayer(Entered(call).context, call[1])); });
  Export(exports, "listChoices", [](Call call) {
    Entered(call);
    return ArrayOf(call.Env(), Handle<Choices>::Get(call[1])->List(), [&](const Choices::Entry& entry) {
      auto result = Napi::Object::New(call.Env());
      result["name"] = entry.name;
      result["notes"] = ArrayOf(call.Env(), entry.notes, [](const std::string& note) { return note; });
      return result;
    });
  });
  Export(exports, "buildChoice", [](Call call) {
    Entered(call);
    auto task = Handle<Choices>::Get(call[1])->Build(Count(call[2]));
    return task ? Handle<Task>::New(call.Env(), task) : call.Env().Undefined();
  });
  Export(exports, "workspaceOf", [](Call call) { return Number(call, Handle<Task>::Get(call[0])->workspace()); });
}

}  // namespace sinter
