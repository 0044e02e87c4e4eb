// RUN: treadle-opt %s -p 'infer-shapes,convert-graph-to-loop,vectorize-stages{target=x86-64-v3},fuse-stages{target=x86-64-v3 max_stages=3}' --split-input-file --verify-diagnostics | filecheck %s

!m = tensor<4096x512xf32>

// CHECK-LABEL: @rows
// CHECK-NEXT: %y = loop.launch @[[KERNEL:[a-z_0-9]+]] with %x
// CHECK: func.func private @[[KERNEL]](
// CHECK: %top = loop.stage {{.*}}place = tile
// CHECK: %y = loop.stage {{.*}}tile = [i0: {{[0-9]+}}]
func.func @rows(%x: !m) -> !m {
  %top = graph.reduce %x max axes = [1]
  %column = graph.reindex %top[i0] shape = [4096, 512]
  %y = graph.sub %x, %column
  func.return %y : !m
}

// -----

!v = tensor<1048576xf32>

// CHECK-LABEL: @two_results
// CHECK-NEXT: %e, %y = loop.launch
// CHECK: %e = loop.stage {{.*}}tile = [i0: [[SIDE:[0-9]+]]] place = use
// CHECK: %y = loop.stage {{.*}}tile = [i0: [[SIDE]]]
func.func @two_results(%x: !v) -> (!v, !v) {
  %e = graph.exp %x
  %y = graph.sqrt %e
  func.return %e, %y : !v, !v
}

// -----

!v = tensor<1048576xf32>

// CHECK-LABEL: @too_many_stages
// CHECK-NEXT: %a = loop.launch
// CHECK-NEXT: %y = loop.launch {{.*}} with %a
func.func @too_many_stages(%x: !v) -> !v {
  // expected-remark @below {{at most 3 stages}}
  %a = graph.abs %x
  %b = graph.sqrt %a
  %c = graph.neg %b
  %y = graph.floor %c
  func.return %y : !v
}

// -----

!v = tensor<64xf32>

// CHECK-LABEL: @needed_sooner
// CHECK-NEXT: %e = loop.launch
// CHECK-NEXT: %sorted = graph.sort %e
// CHECK-NEXT: %y = loop.launch
func.func @needed_sooner(%x: !v) -> !v {
  // expected-remark @below {{another kernel needs it sooner}}
  %e = graph.exp %x
  %sorted = graph.sort %e axis = 0
  %y = graph.add %e, %sorted
  func.return %y : !v
}

// -----

// CHECK-LABEL: @check_stays_first
// CHECK-NEXT: %[[WORST:.*]] = loop.launch
// CHECK-NEXT: loop.check %[[WORST]]
// CHECK-NEXT: %y = loop.launch
func.func @check_stays_first(%x: tensor<8xf32>, %rows: tensor<64xi32>) -> tensor<64xf32> {
  // expected-remark @below {{another kernel needs it sooner}}
  %y = graph.gather %x, %rows axis = 0
  func.return %y : tensor<64xf32>
}

// -----

!v = tensor<64xf32>

// CHECK-LABEL: @equal_kernels
// CHECK-NEXT: %p = loop.launch @[[KERNEL:[a-z_0-9]+]] with %a
// CHECK-NEXT: %q = loop.launch @[[KERNEL]] with %b
// CHECK: func.func private @[[KERNEL]](
// CHECK-NOT: func.func
func.func @equal_kernels(%a: !v, %b: !v) -> (!v, !v) {
  %p = graph.exp %a
  %q = graph.exp %b
  func.return %p, %q : !v, !v
}
