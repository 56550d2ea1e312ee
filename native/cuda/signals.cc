#include "signals.h"

#ifndef __ELF__

void sinter::ShieldProcessFrom(platform::Library) {}

#else

#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <string_view>

namespace sinter {
namespace {

int OnlyReadAction(int number, const struct sigaction*, struct sigaction* former) {
  return sigaction(number, nullptr, former);
}

sighandler_t OnlyReadHandler(int number, sighandler_t) {
  struct sigaction former{};
  return sigaction(number, nullptr, &former) == 0 ? former.sa_handler : SIG_ERR;
}

// The stack's limit binds only the main thread, so no other has a use for changing it.
int SetLimit(int resource, const rlimit* limit) {
  if (resource == RLIMIT_STACK && syscall(SYS_gettid) != getpid()) return 0;
  return setrlimit(resource, limit);
}

void* ReplacementFor(std::string_view name) {
  if (name == "signal") return reinterpret_cast<void*>(OnlyReadHandler);
  if (name == "sigaction") return reinterpret_cast<void*>(OnlyReadAction);
  if (name == "setrlimit" || name == "setrlimit64") return reinterpret_cast<void*>(SetLimit);
  return nullptr;
}

// The pages of a library that the loader made read-only once it had filled them in.
struct Sealed {
  uintptr_t base, page, start = 0, end = 0;
};

Sealed SealedPagesOf(const link_map& map) {
  Sealed sealed{map.l_addr, static_cast<uintptr_t>(sysconf(_SC_PAGESIZE))};
  auto visit = [](dl_phdr_info* object, size_t, void* data) {
    auto& sealed = *static_cast<Sealed*>(data);
    if (object->dlpi_addr != sealed.base) return 0;
    for (int i = 0; i < object->dlpi_phnum; ++i) {
      const auto& segment = object->dlpi_phdr[i];
      if (segment.p_type != PT_GNU_RELRO) continue;
      sealed.start = (sealed.base + segment.p_vaddr) & -sealed.page;
      sealed.end = (sealed.base + segment.p_vaddr + segment.p_memsz) & -sealed.page;
    }
    return 1;
  };
  dl_iterate_phdr(visit, &sealed);
  return sealed;
}

void Overwrite(uintptr_t slot, void* function, const Sealed& sealed) {
  void* page = reinterpret_cast<void*>(slot & -sealed.page);
  bool readOnly = slot >= sealed.start && slot < sealed.end;
  if (readOnly && mprotect(page, sealed.page, PROT_READ | PROT_WRITE) != 0) return;
  *reinterpret_cast<void**>(slot) = function;
  if (readOnly) mprotect(page, sealed.page, PROT_READ);
}

}  // namespace

// It points the library's own table of imports at the replacements, so no other code is affected.
void ShieldProcessFrom(platform::Library library) {
  link_map* map = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) return;
  auto entry = [&](int tag) -> uintptr_t {
    for (auto* each = map->l_ld; each->d_tag != DT_NULL; ++each) {
      if (each->d_tag == tag) return each->d_un.d_val;
    }
    return 0;
  };
  auto* symbols = reinterpret_cast<const Elf64_Sym*>(entry(DT_SYMTAB));
  auto* names = reinterpret_cast<const char*>(entry(DT_STRTAB));
  Sealed sealed = SealedPagesOf(*map);
  // Relocations that name no symbol come first, and can be millions.
  auto redirect = [&](int table, int bytes, size_t first) {
    auto* relocations = reinterpret_cast<const Elf64_Rela*>(entry(table));
    for (size_t i = first, count = entry(bytes) / sizeof *relocations; i < count; ++i) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocations[i].r_info)];
      void* replacement = symbol.st_shndx == SHN_UNDEF ? ReplacementFor(names + symbol.st_name) : nullptr;
      if (replacement) Overwrite(map->l_addr + relocations[i].r_offset, replacement, sealed);
    }
  };
  redirect(DT_JMPREL, DT_PLTRELSZ, 0);
  redirect(DT_RELA, DT_RELASZ, entry(DT_RELACOUNT));
}

}  // namespace sinter

#endif
