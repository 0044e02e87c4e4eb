// RUN: treadle-opt %s -p build-loop-nests --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @scratch(
// CHECK: %[[E:.*]] = loop.alloc 48 :
// CHECK: loop.parallel t0 < 3
// CHECK-NEXT: loop.for i0 < 4 {
// CHECK-NEXT: loop.load %x[i0 * 8 + t0 * 32 + 4] : vector<8xf32>
// CHECK: loop.store %{{.*}}, %[[E]][i0 * 8]
// CHECK: loop.for i0 < 4 {
// CHECK-NEXT: loop.load %[[E]][i0 * 8] : vector<8xf32>
// CHECK-NEXT: loop.store %{{.*}}, %y[i0 * 8 + t0 * 32]
func.func private @scratch(%x: tensor<100xf32>) -> tensor<96xf32> {
  %e = loop.stage [i0: 100] vectorize = [i0] lanes = 8 place = use {
    %0 = loop.load %x[i0] : f32
    %1 = loop.exp %0 : f32
    loop.yield %1
  } : tensor<100xf32>
  %y = loop.stage [i0: 96] vectorize = [i0] lanes = 8 tile = [i0: 32] {
    %2 = loop.load %e[i0 + 4] : f32
    loop.yield %2
  } : tensor<96xf32>
  func.return %y : tensor<96xf32>
}

// CHECK-LABEL: @on_use_with_a_short_tail(
// CHECK: loop.for i0 < 3 {
// CHECK-NEXT: loop.load %x[i0 * 32] : vector<32xf32>
// CHECK-NEXT: %[[E:.*]] = loop.exp
// CHECK-NEXT: loop.store %[[E]], %e[i0 * 32]
// CHECK-NEXT: loop.store %[[E]], %y[i0 * 32]
// CHECK: loop.load %x[96] : vector<4xf32>
// CHECK-NOT: loop.for
func.func private @on_use_with_a_short_tail(%x: tensor<100xf32>) -> (tensor<100xf32>, tensor<100xf32>) {
  %e = loop.stage [i0: 100] place = use {
    %0 = loop.load %x[i0] : f32
    %1 = loop.exp %0 : f32
    loop.yield %1
  } : tensor<100xf32>
  %y = loop.stage [i0: 100] vectorize = [i0] lanes = 32 {
    %2 = loop.load %e[i0] : f32
    loop.yield %2
  } : tensor<100xf32>
  func.return %e, %y : tensor<100xf32>, tensor<100xf32>
}

// CHECK-LABEL: @reversed(
// CHECK: %[[ROW:.*]] = loop.load %{{.*}} : vector<4xf32>
// CHECK-NEXT: loop.shuffle %[[ROW]], %[[ROW]] [3, 2, 1, 0]
func.func private @reversed(%x: tensor<100xf32>) -> tensor<100xf32> {
  %e = loop.stage [i0: 100] place = tile {
    %0 = loop.load %x[i0] : f32
    %1 = loop.exp %0 : f32
    loop.yield %1
  } : tensor<100xf32>
  %y = loop.stage [i0: 100] vectorize = [i0] lanes = 4 {
    %2 = loop.load %e[99 - i0] : f32
    loop.yield %2
  } : tensor<100xf32>
  func.return %y : tensor<100xf32>
}

// CHECK-LABEL: @masked_tail(
// CHECK: loop.for i0 < N floordiv 8 {
// CHECK: %[[MASK:.*]] = loop.holds {{.*}} : vector<8xi1>
// CHECK-NEXT: loop.load %x[{{.*}}] with %[[MASK]]
// CHECK-NEXT: loop.store {{.*}} with %[[MASK]]
func.func private @masked_tail(%x: tensor<?xf32, #treadle.dims<N>>) -> tensor<?xf32, #treadle.dims<N>> {
  %y = loop.stage [i0: N] vectorize = [i0] lanes = 8 {
    %0 = loop.load %x[i0] : f32
    loop.yield %0
  } : tensor<?xf32, #treadle.dims<N>>
  func.return %y : tensor<?xf32, #treadle.dims<N>>
}

// -----

func.func private @reads_another_tile(%x: tensor<100xf32>) -> (tensor<100xf32>, tensor<100xf32>) {
  // expected-error @below {{but reads}}
  %e = loop.stage [i0: 100] tile = [i0: 50] {
    %0 = loop.load %x[i0] : f32
    %1 = loop.exp %0 : f32
    loop.yield %1
  } : tensor<100xf32>
  %y = loop.stage [i0: 100] tile = [i0: 50] {
    %2 = loop.load %e[99 - i0] : f32
    loop.yield %2
  } : tensor<100xf32>
  func.return %e, %y : tensor<100xf32>, tensor<100xf32>
}

// -----

// A search skips its remaining blocks once any lane has found something.
// CHECK-LABEL: @search(
// CHECK: loop.for r0 < 4 carry(%[[FOUND:.*]] =
// CHECK-NEXT: %[[ANY:.*]] = loop.any %[[FOUND]]
// CHECK-NEXT: %[[OPEN:.*]] = loop.not %[[ANY]]
// CHECK-NEXT: loop.if %[[OPEN]]
// CHECK-NEXT: loop.for r0_0 < 32
func.func private @search(%x: tensor<4096xi1>) -> tensor<i1> {
  %y = loop.stage [] {
    %any = loop.reduce max [r0: 4096] vectorize = [r0] lanes = 32 {
      %0 = loop.load %x[r0] : i1
      loop.yield %0
    } : i1
    loop.yield %any
  } : tensor<i1>
  func.return %y : tensor<i1>
}

// -----

func.func private @unequal_grids(%x: tensor<100xf32>) -> (tensor<100xf32>, tensor<100xf32>) {
  // expected-error @below {{the same numbers of tiles}}
  %e = loop.stage [i0: 100] tile = [i0: 50] {
    %0 = loop.load %x[i0] : f32
    %1 = loop.exp %0 : f32
    loop.yield %1
  } : tensor<100xf32>
  %y = loop.stage [i0: 100] tile = [i0: 25] {
    %2 = loop.load %e[i0] : f32
    loop.yield %2
  } : tensor<100xf32>
  func.return %e, %y : tensor<100xf32>, tensor<100xf32>
}

// -----

// CHECK-LABEL: @lead(
// CHECK: loop.for r0 < 100
// CHECK-NEXT: loop.prefetch %panels[r0 * 32 + 256] level = 1
// CHECK-NEXT: loop.prefetch %panels[r0 * 32 + 272] level = 1
// CHECK-NEXT: loop.load %panels[r0 * 32] : vector<32xf32>
func.func private @lead(%panels: tensor<100x32xf32>) -> tensor<32xf32> {
  %y = loop.stage [i0: 32] vectorize = [i0] lanes = 32 lead = 8 {
    %0 = loop.reduce add [r0: 100] {
      %1 = loop.load %panels[r0, i0] : f32
      loop.yield %1
    } : f32
    loop.yield %0
  } : tensor<32xf32>
  func.return %y : tensor<32xf32>
}
