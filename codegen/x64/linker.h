// Loads object code into this process, through ORC.
#pragma once

#include <memory>
#include <string>

namespace taichi_lite::codegen::x64 {

class Linker {
 public:
  Linker();

  struct Loaded {
    void* symbol;
    std::shared_ptr<void> code;  // unloads the object when it is dropped
  };
  Loaded load(const std::string& object, const char* symbol);

 private:
  struct Session;
  std::shared_ptr<Session> session_;
};

}  // namespace taichi_lite::codegen::x64
