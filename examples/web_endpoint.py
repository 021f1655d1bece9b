"""A FastAPI endpoint that returns a rating as a JSON object. From this directory:

gunicorn --worker-class asgi --preload --workers 4 web_endpoint:app
curl 'localhost:8000/rate?headline=Mayor+vows+to+fix+<roads/>&edit=toupee'
"""

from fastapi import FastAPI, HTTPException

from funny_runtime import InputError, Scorer

app = FastAPI()
scorer = Scorer(threads=1)  # Thread-safe, and shared by the workers that fork after loading.


@app.get("/rate")
def rate_edit(headline: str, edit: str) -> dict[str, object]:  # Not async: scoring blocks.
    """Rate `headline` with its marked word replaced by `edit`."""
    try:
        return scorer.rate(headline, edit)._asdict()  # A named tuple would serialize as an array.
    except InputError as error:
        raise HTTPException(status_code=400, detail=str(error)) from None
