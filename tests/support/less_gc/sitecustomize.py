import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
