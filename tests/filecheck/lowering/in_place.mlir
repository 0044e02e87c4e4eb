// RUN: treadle-opt %s --split-input-file -p 'convert-graph-to-loop,inline-stages,fuse-stages{target=x86-64-v3},reuse-buffers,build-opaque-kernels{target=x86-64-v3},plan-memory' | filecheck %s

// Two half-steps of Jacobi write straight into each other's interior, and into the inputs.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.for k < 100 offsets = [-1, -1] carry(%a = %x, %b = %y) {
// CHECK-NEXT: [[B:%\w+]] = loop.launch [[STEP:@\w+]] reuses = [1] offsets = [-1] with %a, %b
// CHECK-NEXT: [[A:%\w+]] = loop.launch [[STEP]] reuses = [1] offsets = [-1] with [[B]], %a
// CHECK-NEXT: graph.yield [[A]], [[B]]
// CHECK-NEXT: }
// CHECK-NEXT: func.return
// CHECK: graph.update_slice {{.*}} starts = [1]
func.func @main(%x: tensor<64xf32>, %y: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>)
    attributes {treadle.overwrites = #treadle.ints<[0, 1]>} {
  %p, %q = graph.for k < 100 carry(%a = %x, %b = %y) {
    %0 = graph.slice %a starts = [0] steps = [1] shape = [62]
    %1 = graph.slice %a starts = [2] steps = [1] shape = [62]
    %2 = graph.add %0, %1
    %3 = graph.update_slice %b, %2 starts = [1] steps = [1]
    %4 = graph.slice %3 starts = [0] steps = [1] shape = [62]
    %5 = graph.slice %3 starts = [2] steps = [1] shape = [62]
    %6 = graph.add %4, %5
    %7 = graph.update_slice %a, %6 starts = [1] steps = [1]
    graph.yield %7, %3
  }
  func.return %p, %q : tensor<64xf32>, tensor<64xf32>
}

// -----

// An input is copied once. A shifted read needs a temporary, and a reversal a second buffer.
// CHECK-LABEL: @main
// CHECK-NEXT: loop.launch @copy_{{[0-9]+}} offsets = [-1] with %x
// CHECK-NEXT: graph.for k < 100 offsets = [0] carry(%a =
// CHECK-NEXT: [[PART:%\w+]] = loop.launch @exp_0 offsets = [256] with %a
// CHECK-NEXT: [[NEW:%\w+]] = loop.launch @update_slice_0 reuses = [0] offsets = [-1] with %a, [[PART]]
// CHECK-NEXT: loop.launch @copy_0 offsets = [-1] with [[NEW]]
// CHECK-NEXT: graph.yield
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = graph.for k < 100 carry(%a = %x) {
    %0 = graph.slice %a starts = [0] steps = [1] shape = [63]
    %1 = graph.exp %0
    %2 = graph.update_slice %a, %1 starts = [1] steps = [1]
    %3 = graph.slice %2 starts = [63] steps = [-1] shape = [64]
    graph.yield %3
  }
  func.return %y : tensor<64xf32>
}

// -----

// A row that is read before an update and used after it is stored, so the matrix is not copied.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.if %c reuses = [1] offsets = [-1] with %x {
// CHECK-NEXT: ^
// CHECK-NEXT: loop.launch {{.*}} : tensor<1x64xf32>
// CHECK-NEXT: loop.launch {{.*}} reuses = [0]
// CHECK-NEXT: loop.launch {{.*}} reuses = [1]
// CHECK-NEXT: graph.yield
// CHECK-NEXT: } else {
// CHECK-NEXT: ^
// CHECK-NEXT: graph.yield
// CHECK-NEXT: }
// CHECK-NEXT: func.return
func.func @main(%x: tensor<64x64xf32>, %c: tensor<i1>) -> tensor<64x64xf32>
    attributes {treadle.overwrites = #treadle.ints<[0]>} {
  %y = graph.if %c {
    %first = graph.slice %x starts = [0, 0] steps = [1, 1] shape = [1, 64]
    %last = graph.slice %x starts = [63, 0] steps = [1, 1] shape = [1, 64]
    %e = graph.exp %last
    %0 = graph.update_slice %x, %e starts = [0, 0] steps = [1, 1]
    %n = graph.neg %first
    %sum = graph.slice %0 starts = [63, 0] steps = [1, 1] shape = [1, 64]
    %m = graph.add %n, %sum
    %1 = graph.update_slice %0, %m starts = [63, 0] steps = [1, 1]
    graph.yield %1
  } else {
    graph.yield %x
  }
  func.return %y : tensor<64x64xf32>
}

// -----

// A body gets its own copy of an outer product, which is then never stored.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.for
// CHECK-NEXT: loop.launch {{.*}} with %a, %u, %v
// CHECK-NEXT: graph.yield
func.func @main(%x: tensor<64x64xf32>, %u: tensor<64x1xf32>, %v: tensor<64xf32>) -> tensor<64x64xf32>
    attributes {treadle.overwrites = #treadle.ints<[0]>} {
  %outer = graph.mul %u, %v
  %y = graph.for k < 100 carry(%a = %x) {
    %0 = graph.add %a, %outer
    graph.yield %0
  }
  func.return %y : tensor<64x64xf32>
}
