#include "bindings.h"
#include "descriptions.h"

namespace sinter {
namespace {

// A task whose operands start some bytes into the buffers that it is given.
class Shifted : public Task {
 public:
  Shifted(std::shared_ptr<Context> context, std::shared_ptr<Task> task, std::vector<size_t> offsets)
      : Task(std::move(context)), task_(std::move(task)), offsets_(std::move(offsets)) {}

  size_t workspace() const override { return task_->workspace(); }

  void Launch(const Arguments& arguments) const override {
    Arguments shifted = arguments;
    for (size_t i = 0; i < offsets_.size(); ++i) shifted.words.at(i) += offsets_[i];
    task_->Launch(shifted);
  }

 private:
  std::shared_ptr<Task> task_;
  std::vector<size_t> offsets_;
};

}  // namespace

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
    auto context = Entered(call).context;
    auto task = Handle<Choices>::Get(call[1])->Build(Count(call[2]));
    if (task && !call[3].IsUndefined()) task = std::make_shared<Shifted>(context, task, ListOf(call[3], Count));
    return task ? Handle<Task>::New(call.Env(), task) : call.Env().Undefined();
  });
  Export(exports, "workspaceOf", [](Call call) { return Number(call, Handle<Task>::Get(call[0])->workspace()); });
}

}  // namespace sinter
