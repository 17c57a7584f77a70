# A rising curve for each class (Zadrozny & Elkan, 2002).
_target_: shiftbench.methods.calibration.isotonic.Isotonic
