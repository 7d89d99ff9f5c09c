#include "taichi_lite/codegen/recent_code.h"

#include "testing.h"

namespace {

using Key = taichi_lite::codegen::DiskCache::Key;
using taichi_lite::codegen::RecentCode;

TEST_CASE("Recent code makes room by forgetting the oldest") {
  RecentCode recent(10);
  recent.store(Key("first"), "1111");
  recent.store(Key("second"), "2222");
  recent.store(Key("second"), "2222");
  CHECK(recent.find(Key("first")) == "1111");
  recent.store(Key("third"), "3333");
  CHECK_FALSE(recent.find(Key("first")));
  CHECK(recent.find(Key("second")) == "2222");
  CHECK(recent.find(Key("third")) == "3333");
}

TEST_CASE("Recent code keeps nothing larger than its limit") {
  RecentCode recent(3);
  recent.store(Key("large"), "1111");
  CHECK_FALSE(recent.find(Key("large")));
  recent.store(Key("small"), "22");
  CHECK(recent.find(Key("small")) == "22");
}

}  // namespace
