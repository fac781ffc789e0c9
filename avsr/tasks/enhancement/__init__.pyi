from .enhancer import Enhancer as Enhancer
