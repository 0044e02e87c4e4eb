// RUN: treadle-opt %s | treadle-opt | filecheck %s
// RUN: treadle-opt %s --mlir-print-op-generic | treadle-opt | filecheck %s

// CHECK-LABEL: @in_place(
func.func @in_place(%x: tensor<8xf32>, %row: tensor<2xf32>) {
  // CHECK-NEXT: loop.keep %row
  loop.keep %row
  // CHECK-NEXT: %y = loop.launch @k reuses = [1] with %row, %x : tensor<8xf32>
  %y = loop.launch @k reuses = [1] with %row, %x : tensor<8xf32>
  func.return
}
func.func private @k(%row: tensor<2xf32>, %x: tensor<8xf32>) -> tensor<8xf32> {
  func.return %x : tensor<8xf32>
}
