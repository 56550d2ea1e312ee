#include "options.h"

#include "arrays.h"

namespace sinter::ort {
namespace {

void AddExternalData(Ort::SessionOptions& target, Napi::Value files, std::vector<Borrowed>& borrowed) {
  std::vector<platform::Path> paths;
  std::vector<char*> contents;
  std::vector<size_t> sizes;
  for (auto file : FromArray(files, [](Napi::Value value) { return value.As<Napi::Object>(); })) {
    const Borrowed& bytes = borrowed.emplace_back(Borrow(file["data"]));
    paths.push_back(platform::PathOf(ReadString(file["path"])));
    contents.push_back(bytes.data);
    sizes.push_back(bytes.size);
  }
  if (!paths.empty()) target.AddExternalInitializersFromFilesInMemory(paths, contents, sizes);
}

}  // namespace

Ort::SessionOptions ReadSessionOptions(Napi::Object options, std::vector<Borrowed>& borrowed) {
  Ort::SessionOptions result;
  result.DisableMemPattern();  // It would place tensors at offsets into one allocation, and tokens have no inside.
  result.SetIntraOpNumThreads(ReadInteger(options["intraOpThreads"]));
  result.SetInterOpNumThreads(ReadInteger(options["interOpThreads"]));
  result.SetGraphOptimizationLevel(static_cast<GraphOptimizationLevel>(ReadInteger(options["optimizationLevel"])));
  result.SetExecutionMode(static_cast<ExecutionMode>(ReadInteger(options["executionMode"])));
  result.SetLogId(ReadString(options["logId"]).c_str());
  result.SetLogSeverityLevel(ReadInteger(options["logSeverity"]));
  if (!options.Get("cpuArena").As<Napi::Boolean>()) result.DisableCpuMemArena();
  if (options.Get("profilePrefix").IsString())
    result.EnableProfiling(platform::PathOf(ReadString(options["profilePrefix"])).c_str());
  for (const auto& entry : FromArray(options["config"], [](Napi::Value pair) { return FromArray(pair, ReadString); })) {
    result.AddConfigEntry(entry.at(0).c_str(), entry.at(1).c_str());
  }
  AddExternalData(result, options["externalData"], borrowed);
  return result;
}

Ort::RunOptions ReadRunOptions(Napi::Object options) {
  Ort::RunOptions result;
  result.SetRunTag(ReadString(options["tag"]).c_str());
  result.SetRunLogSeverityLevel(ReadInteger(options["logSeverity"]));
  return result;
}

}  // namespace sinter::ort
