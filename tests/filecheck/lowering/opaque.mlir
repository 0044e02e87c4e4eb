// RUN: treadle-opt %s -p 'build-opaque-kernels{target=x86-64-v3}' | filecheck %s

// Equal ops share a kernel, names are not taken twice, and other ops stay.
// CHECK-LABEL: @main
// CHECK-NEXT: %once = loop.launch @scan_1 with %x
// CHECK-NEXT: %twice = loop.launch @scan_1 with %once
// CHECK-NEXT: %down = loop.launch @scan_2 with %twice
// CHECK-NEXT: graph.neg %down
func.func @main(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %once = graph.scan %x add axis = 1
  %twice = graph.scan %once add axis = 1
  %down = graph.scan %twice add axis = 0
  %y = graph.neg %down
  func.return %y : tensor<8x64xf32>
}
func.func private @scan_0() {
  func.return
}

// Along the last axis, four rows advance together.
// CHECK-LABEL: func.func private @scan_1
// CHECK-NEXT: loop.parallel t0 < 2
// CHECK: loop.for i0 < 64 carry({{[^,]*, [^,]*, [^,]*, [^,]*}}) {

// Along another, the columns are lanes.
// CHECK-LABEL: func.func private @scan_2
// CHECK: loop.add {{.*}} : vector<8xf32>
