#include "taichi_lite/codegen/recent_code.h"

namespace taichi_lite::codegen {

std::optional<std::string> RecentCode::find(const DiskCache::Key& key) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? std::nullopt : std::optional(entry->second);
}

void RecentCode::store(const DiskCache::Key& key, const std::string& contents) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = entries_.try_emplace(key, contents);
  if (!is_new) return;
  by_age_.push_back(entry);
  for (bytes_ += contents.size(); bytes_ > most_bytes_; by_age_.pop_front()) {
    bytes_ -= by_age_.front()->second.size();
    entries_.erase(by_age_.front());
  }
}

}  // namespace taichi_lite::codegen
