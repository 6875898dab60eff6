from .roster import admit as admit
from .roster import init as init
from .transport.serving import serve as serve
