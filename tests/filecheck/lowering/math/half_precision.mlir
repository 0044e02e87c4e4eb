// RUN: not treadle-opt %s -p expand-math 2>&1 | filecheck %s

func.func private @half(%x: vector<8xf16>) {
  // CHECK: half_precision.mlir:5:{{.*}}takes float32 or float64, not float16
  %0 = loop.exp %x : vector<8xf16>
  func.return
}
