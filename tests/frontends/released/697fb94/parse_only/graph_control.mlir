builtin.module {
  func.func @control(%x: tensor<8xf32>, %c: tensor<i1>, %n: tensor<i64>) {
    %chosen = graph.if %c {
      graph.yield %x
    } else {
      %neg = graph.neg %x : tensor<8xf32>
      graph.yield %neg
    } : tensor<8xf32>
    graph.bind_size %n count limit = 8
    graph.bind_index %n at limit = 8
    %counted = graph.for k < count carry(%a = %x) {
      %one = graph.slice %a starts = [min(7, at)] steps = [1] shape = [1] : tensor<1xf32>
      %b = graph.update_slice %a, %one starts = [min(7, k)] steps = [1] : tensor<8xf32>
      graph.yield %b
    }
    %last = graph.while %c offsets = [64] carry(%p = %x) {
      %q = graph.copy %p : tensor<8xf32>
      %again = graph.call @converged with %q, %n : tensor<i1>
      graph.yield %again, %q
    }
    %lent = graph.if %c reuses = [1] with %last {
    ^bb0(%own: tensor<8xf32>):
      graph.yield %own
    } else {
    ^bb0(%unused: tensor<8xf32>):
      graph.yield %x
    } : tensor<8xf32>
    func.return
  }
  func.func @owned(%c: tensor<i1>) {
    graph.if %c attributes {backend = "first"} {
      graph.yield
    } else {
      graph.yield
    }
    graph.for k < 2 {
      graph.yield
    } attributes {backend = "second"}
    graph.while %c {
      graph.yield %c
    } attributes {backend = "third"}
    func.return
  }
}
