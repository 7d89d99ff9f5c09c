// Removes the jump from a loop that sorts elements by a comparison, as quicksort's partition and a
// merge do. The CPU guesses half of those jumps wrong.
//
//   Before                              After
//   for j in range(low, high):          for j in range(low, high):
//       if a[j] < pivot:                    taken = a[j] < pivot
//           b[count] = a[j]                 *(taken ? &b[count] : &spare) = a[j]
//           count += 1                      count += taken
//
// An access that is not taken goes to a spare slot of the stack, so the loop touches no element
// that it did not touch before. The price is that sorted input, whose jumps are all guessed right,
// takes twice as long.
#pragma once

namespace llvm {
class Function;
class LoopInfo;
}  // namespace llvm

namespace taichi_lite::codegen {

// Call it after optimising. Every block and loop stays, though some blocks are left empty.
void flatten_partitions(llvm::Function& function, const llvm::LoopInfo& loops);

}  // namespace taichi_lite::codegen
