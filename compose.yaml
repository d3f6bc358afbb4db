# PostgreSQL with pgvector, for threadkeep. See docs/postgresql.md.
services:
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_USER: threadkeep
      POSTGRES_DB: threadkeep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password and set POSTGRES_PASSWORD}
    ports:
      - "127.0.0.1:5432:5432"
    volumes:
      - data:/var/lib/postgresql
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=threadkeep"]
      interval: 2s
      retries: 30

volumes:
  data:
