# A network that keeps the class order (Rahimi et al., 2020).
_target_: shiftbench.methods.calibration.order_preserving.OrderPreserving
order_invariant: false
hidden: [10, 10]
decay: 1.0
