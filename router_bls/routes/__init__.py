"""Routes: who answers which rows. Pure asyncio; nothing here knows of Triton."""
