from .administration import admit as admit
from .administration import configure as configure
from .administration import init as init
from .transport.serving import Served as Served
from .transport.serving import serve as serve
