from .administration import admit as admit
from .administration import init as init
from .transport.serving import serve as serve
