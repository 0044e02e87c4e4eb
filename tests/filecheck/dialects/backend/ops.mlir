// RUN: treadle-opt %s | treadle-opt | filecheck %s

!v = !backend.value<"v">
// CHECK-LABEL: @main
func.func @main(%x: !v) -> !v {
  // CHECK-NEXT: %w = backend.constant : !backend.value<"w \22q\22">
  %w = backend.constant : !backend.value<"w \22q\22">
  // CHECK-NEXT: %s = backend.node "Shape" folds = true with %x : !backend.value<"v">
  %s = backend.node "Shape" folds = true with %x : !v
  // CHECK-NEXT: %p = backend.permute %s source = "native" to = "numpy" : !backend.value<"v">
  %p = backend.permute %s source = "native" to = "numpy"
  // CHECK-NEXT: %e = backend.extent 3 : tensor<3x0xi8>
  %e = backend.extent 3 : tensor<3x0xi8>
  // CHECK-NEXT: %r = backend.run @numpy0 with %p, %e attributes {backend = "numpy"}
  %r = backend.run @numpy0 with %p, %e attributes {backend = "numpy"} : !v
  // CHECK-NEXT: %i = backend.if "If" with %r {
  %i = backend.if "If" with %r {
    // CHECK-NEXT: backend.yield %x
    backend.yield %x
  // CHECK-NEXT: } else {
  } else {
    backend.yield %s
  } : !v
  // CHECK: }
  // CHECK-NEXT: %l = backend.loop "Loop" with %w, %w, %i {
  %l = backend.loop "Loop" with %w, %w, %i {
  ^bb0(%step: !v, %going: !v, %carried: !v):
    backend.yield %going, %carried
  } : !v
  func.return %l : !v
}
